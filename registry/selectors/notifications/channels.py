"""Where notifications go, and what came of each."""

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from registry.models import Channel, Delivery
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import Json
from registry.selectors.teams.scoped import Teams


def channels(teams: Teams = None) -> QuerySet[Channel]:
    """Each with the `last_status` of its newest delivery."""
    newest = Delivery.objects.filter(channel=OuterRef("pk")).order_by("-pk")
    found = Channel.objects.all() if teams is None else Channel.objects.filter(team__in=teams)
    return found.annotate(last_status=Subquery(newest.values("status")[:1]))


def find_channel(pk: int, teams: Teams = None) -> Channel:
    channel = channels(teams).filter(pk=pk).first()
    if channel is None:
        raise NotFound("channel", pk)
    return channel


def editable_fields(channel: Channel) -> Json:
    return {
        "name": channel.name,
        "events": channel.event_names,
        "addresses": channel.address_list,
        "enabled": channel.enabled,
    }


def deliveries(teams: Teams = None) -> QuerySet[Delivery]:
    found = Delivery.objects.select_related("channel")
    return found if teams is None else found.filter(channel__team__in=teams)


def find_delivery(pk: int, teams: Teams = None) -> Delivery:
    delivery = deliveries(teams).filter(pk=pk).first()
    if delivery is None:
        raise NotFound("delivery", pk)
    return delivery


def due_deliveries() -> QuerySet[Delivery]:
    """Those that wait, and those whose sender died in the attempt."""
    return Delivery.objects.filter(due_at__lte=timezone.now()).order_by()
