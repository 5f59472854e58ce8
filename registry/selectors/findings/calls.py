"""Logged calls, as the rules for findings read them."""

import json
from collections.abc import Collection
from functools import lru_cache

from django.db.models import Max

from registry.models import Call, Outcome, Sighting
from registry.policy.config.snapshot import Snapshot
from registry.policy.findings.flows.arguments import only_reads
from registry.policy.findings.listed import fields_in
from registry.policy.findings.types import LoggedCall
from registry.policy.tools.definitions import seems_to_read

_LATEST_CALLS = 50_000


def logged_call(call: Call, live: Snapshot) -> LoggedCall:
    tool, arguments = live.tools.get(call.tool_key), json.loads(call.arguments)
    arguments = arguments if call.result and isinstance(arguments, dict) else {}
    is_read = call.effect == "read" or bool(
        tool and (tool.effect == "read" or (tool.policy.effect is None and seems_to_read(tool.original)))
    )
    return LoggedCall(
        id=call.pk,
        key=call.tool_key,
        is_read=only_reads(arguments, is_a_read=is_read),
        outcome=call.outcome,
        arguments=arguments,
        result=call.result,
        message=call.message,
        tokens=call.result_tokens,
        schema=tool.original["inputSchema"] if tool else {},
    )


def sighted_calls(sighting: Sighting, keys: Collection[str], live: Snapshot) -> list[LoggedCall]:
    span = (sighting.first_call, sighting.last_call)
    calls = Call.objects.filter(session=sighting.session_id, pk__range=span, kind=Call.Kind.CALL, tool_key__in=keys)
    own = set(json.loads(sighting.call_ids or "[]"))
    return [logged_call(call, live) for call in calls.order_by("pk").iterator() if call.pk in own or not own]


def logged_fields(keys: Collection[str]) -> dict[str, list[str]]:
    """By tool key, the fields of the rows or the record in a recent result that has any."""
    last = Call.objects.aggregate(last=Max("pk", default=0))["last"]
    # An empty list has no fields, and takes few tokens.
    calls = Call.objects.filter(pk__gt=last - _LATEST_CALLS, outcome=Outcome.OK, result_tokens__gt=8, truncated=False)
    latest = calls.values_list("tool_key").annotate(last=Max("pk"), at=Max("started_at"))
    found = {key: _fields_of(number, at) for key, number, at in latest if key in keys}
    return {key: list(fields) for key, fields in found.items() if fields}


@lru_cache(maxsize=5000)
def _fields_of(number: int, at: object) -> tuple[str, ...]:
    """`at` tells the call from one of a database that was restored over this one."""
    result = Call.objects.filter(pk=number).values_list("result", flat=True).first() or ""
    return tuple(fields_in(LoggedCall(number, "", True, Outcome.OK, {}, result)))
