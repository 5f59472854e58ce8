"""Every failure as `{"detail", "fields"?, "theirs"?}`."""

import logging
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from rest_framework import serializers
from rest_framework.exceptions import APIException
from rest_framework.response import Response

from registry.policy.errors import Forbidden, Invalid, NotFound, Refused

logger = logging.getLogger(__name__)

_STATUSES = {Invalid: 400, SuspiciousOperation: 400, Forbidden: 403, NotFound: 404, Refused: 409}


class ErrorSerializer(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        # A serializer cannot declare an attribute named `fields`.
        return {
            "detail": serializers.CharField(help_text="The cause and the fix."),
            "fields": serializers.DictField(
                child=serializers.CharField(), required=False, help_text="What is wrong with each dotted field."
            ),
            "theirs": serializers.DictField(required=False, help_text="On a conflict, each field's present value."),
        }


def handle_exception(error: Exception, context: dict[str, Any]) -> Response:
    if isinstance(error, APIException):
        challenge = getattr(error, "auth_header", None)
        headers = {"WWW-Authenticate": challenge} if challenge else None
        return Response({"detail": str(error.detail)}, error.status_code, headers=headers)
    if isinstance(error, RequestDataTooBig):
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
        return Response({"detail": f"The body is larger than the limit of {limit} MiB. Send less at once."}, 413)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            extras = {name: found for name in ("fields", "theirs") if (found := getattr(error, name, None))}
            return Response({"detail": str(error), **extras}, status)
    logger.error("%s %r failed.", context["request"].method, context["request"].path, exc_info=error)
    return Response({"detail": "Toolweir failed to answer. The cause is in the server's log."}, 500)
