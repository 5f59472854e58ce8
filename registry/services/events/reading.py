"""Reading the feed from a cursor. A reader numbers what it needs itself, and so waits for no job."""

from dataclasses import dataclass, replace

from registry.models import Event
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json
from registry.selectors.audit.trail import audit_entries
from registry.selectors.events.events import described
from registry.selectors.sessions.readers import Reader
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.events.sequencer import head, number_batch, segments

MOST = 1000
MOST_WITH_PAYLOADS = 100
NOW = "now"


@dataclass(frozen=True)
class Page:
    events: list[Json]
    after: int
    cursor: int
    """Where to read on."""
    has_more: bool
    missed: int
    """How many events between the two cursors retention has removed."""

    @property
    def notice(self) -> str | None:
        if not self.missed:
            return None
        return (
            f"Retention has removed {self.missed:,} of the events between cursors {self.after} and {self.cursor}. "
            "Read more often, or raise TOOLWEIR_KEEP_CALL_DAYS."
        )


def read_events(*, actor: Actor, after: str = "", limit: int = MOST, payloads: bool = False) -> Page:
    """`after` is a cursor, `now`, or empty for the oldest event that is kept."""
    actor.require_somewhere(Ability.VIEW)
    page = _as_read_by(actor.reader, page_after(cursor_of(after), limit, payloads=payloads))
    # Only calls count, or a reader who follows the feed would go on reading of their own reads.
    if payloads and (calls := [it["call"] for it in page.events if it["type"] == "call"]):
        record(actor, "feed.payloads_read", "", calls=calls, first=page.events[0]["cursor"], last=page.cursor)
    return page if after else Page(page.events, 0, page.cursor, page.has_more, missed=0)


def _as_read_by(reader: Reader, page: Page) -> Page:
    """The cursor still passes the events of others, so a team's page may be short, or empty, and have a next one."""
    if reader.reads_all:
        return page
    theirs = set()
    for kind, rows in (("call", reader.calls()), ("entry", audit_entries(reader))):
        numbers = rows.filter(pk__in=[it[kind] for it in page.events if kind in it]).values_list("pk", flat=True)
        theirs |= {(kind, number) for number in numbers}
    events = [it for it in page.events if theirs & {("call", it.get("call")), ("entry", it.get("entry"))}]
    return replace(page, events=events)


def cursor_of(text: str, field: str = "after") -> int:
    if (text := text.strip()) == NOW:
        return head()
    if text and not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise Invalid(
            fields={field: f"This is no cursor. Give an event's `cursor`, `{NOW}`, or nothing for the start."}
        )
    if int(text or 0) > segments()[-1].head:
        raise Invalid(fields={field: "This cursor is past the end of the feed. Is it from another installation?"})
    return int(text or 0)


def page_after(after: int, limit: int, *, payloads: bool = False) -> Page:
    limit, cursor, passed, has_more = min(limit, MOST_WITH_PAYLOADS if payloads else MOST), after, 0, False
    events: list[Event] = []
    known = segments()
    for segment, following in zip(known, [*known[1:], None], strict=True):
        if following and cursor >= following.start:
            continue
        start, room, has_more = max(cursor, segment.start), limit - len(events), True
        while has_more and segment.head <= start + room:
            has_more = number_batch(segment)
        found = list(Event.objects.filter(cursor__gt=start, cursor__lte=segment.head).order_by("cursor")[:room])
        cursor = found[-1].cursor if len(found) == room else max(start, segment.head)
        events, passed = [*events, *found], passed + cursor - start
        if has_more or len(events) == limit:
            has_more = has_more or cursor < segment.head or following is not None
            break
    shown = described(events, payloads=payloads)
    return Page(shown, after, cursor, has_more, missed=passed - len(shown))
