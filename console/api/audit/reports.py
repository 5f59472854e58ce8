"""The monthly audit reports."""

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request

from console.api.framework import filters
from console.api.framework.listing import listing
from console.api.framework.operations import Operation, operation, route
from console.api.framework.shapes import Shape, strings
from console.downloads import report_download
from registry.policy.text.jsontext import Json
from registry.selectors.audit.reports import Report, find_report, months
from registry.services.access import Ability


class ReportMonthSerializer(Shape):
    month = serializers.CharField(help_text="As 2026-03.")
    is_final = serializers.BooleanField(help_text="False while its figures may still change.")
    kept_at = serializers.DateTimeField(allow_null=True)


class ReportTableSerializer(Shape):
    key = serializers.CharField()
    title = serializers.CharField()
    note = serializers.CharField()
    columns = strings()
    rows = serializers.ListField(child=serializers.DictField())


class ReportSerializer(ReportMonthSerializer):
    tables = ReportTableSerializer(many=True)


@listing(ReportMonthSerializer, key="month")
def list_reports() -> list[Json]:
    """The months that have a report, the present one included."""
    return [{"month": it.month, "is_final": it.is_final, "kept_at": it.kept_at} for it in months()]


@operation(Ability.VIEW, returns=ReportSerializer)
def get_report(month: str) -> Report:
    """A month's usage, trips, approvals, changes of access, and rules that never fired."""
    return find_report(month)


def _download(request: Request, month: str, query: Json) -> StreamingHttpResponse:
    return report_download(request._request, find_report(month), query.get("table", ""))


_TABLE = {"table": filters.text("The key of one table, or audit_trail; all of them unless given.")}
download_report = Operation("download_report", "The report as CSV.", Ability.VIEW, _download, query=_TABLE)

urlpatterns = [
    route("reports/", get=list_reports),
    route("reports/<str:month>/", get=get_report),
    route("reports/<str:month>/csv/", get=download_report),
]
