"""Follows every answer for a while, by its words alone, and has those that later calls draw on explained."""

from collections import Counter
from dataclasses import asdict, dataclass, field

from registry.policy.findings.flows.arguments import list_identity, words_answered
from registry.policy.findings.flows.learning import Step, with_list_arguments
from registry.policy.findings.flows.proof import FEWEST_ROWS, Flow, explain, holder
from registry.policy.findings.listed import list_facts
from registry.policy.findings.missing_fields import lacking_fields
from registry.policy.findings.types import LOOK_BACK, Kind, LoggedCall, Sign
from registry.policy.findings.values import field_name, joined, typical
from registry.policy.findings.values import step as path_step
from registry.policy.results.forms.reading import as_record, text_in
from registry.policy.results.rows import Table
from registry.policy.text.jsontext import Json, storable
from registry.policy.text.words import words_of
from registry.policy.tools.naming import nouns_of

_MOST_OPEN = 2 * LOOK_BACK
_MOST_PARENTS = 3
_LONGEST_SECOND_LEVEL = 2000


@dataclass(eq=False)
class _Source:
    """The pages of one answer, and what followed them."""

    used: int
    pages: list[LoggedCall] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    inner_words: set[str] = field(default_factory=set)
    """Of the answers to the calls that drew on it."""
    later: list[LoggedCall] = field(default_factory=list)
    hits: list[LoggedCall] = field(default_factory=list)
    inner_hits: list[LoggedCall] = field(default_factory=list)
    marks: set[tuple[object, ...]] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    drawn_on: int = 0

    def follow(self, call: LoggedCall, count: int) -> bool:
        """Whether the call has words of this answer that no earlier call of its tool had together."""
        self.later.append(call)
        shared = frozenset(call.words & self.words)
        if self.inner_words and count - self.drawn_on < _LONGEST_SECOND_LEVEL:
            inner = frozenset(call.words & self.inner_words)
            if inner and self._is_new(call.key, shared, inner):
                self.inner_hits.append(call)
                self.used = count
        if not (shared and self._is_new(call.key, shared)):
            return False
        self.hits.append(call)
        self.counts[call.key] += 1
        self.used = self.drawn_on = count
        return True

    def _is_new(self, *mark: object) -> bool:
        is_new = mark not in self.marks
        self.marks.add(mark)
        return is_new

    @property
    def is_promising(self) -> bool:
        most = max(self.counts.values(), default=0)
        return most >= FEWEST_ROWS - 1 or (most > 1 and len(self.inner_hits) >= FEWEST_ROWS)


class NPlusOne:
    def __init__(self, *, keep_flows: bool = False) -> None:
        """Flows hold their calls' answers, so they are kept only for a reading that is short."""
        self._open: dict[tuple[object, ...], _Source] = {}
        self._closed: list[_Source] = []
        self._found: list[Sign] = []
        self._explained: set[int] = set()
        self._count = 0
        self.flows: list[Flow] | None = [] if keep_flows else None

    def see(self, call: LoggedCall) -> None:
        self._count += 1
        for identity in [identity for identity, it in self._open.items() if self._count - it.used > LOOK_BACK]:
            self._close(identity)
        if call.is_read:
            self._follow(call)
        # A detail's own turn comes after its list's, when most of what it could explain is known to be explained.
        if self._closed and self._count % 10 == 0:
            self._explain_before(self.open_from())

    def _follow(self, call: LoggedCall) -> None:
        identity = list_identity(call.key, call.asked)
        parents = [it for key, it in self._open.items() if key != identity and it.follow(call, self._count)]
        if not (call.is_ok and call.result):
            return
        words = words_answered(call.result)
        for parent in sorted(parents, key=lambda it: (it.counts[call.key], it.pages[0].id))[-_MOST_PARENTS:]:
            parent.inner_words |= words
        if identity in self._open and any(call.page == page.page for page in self._open[identity].pages):
            self._close(identity)  # The same page again starts the question over.
        source = self._open.setdefault(identity, _Source(self._count))
        source.used = self._count
        source.pages.append(call)
        source.words |= words
        if len(self._open) > _MOST_OPEN:
            self._close(min(self._open, key=lambda key: (self._open[key].used, len(self._open[key].hits))))

    def _close(self, identity: tuple[object, ...]) -> None:
        if (source := self._open.pop(identity)).is_promising:
            source.words, source.inner_words, source.marks = set(), set(), set()
            self._closed.append(source)

    def _explain_before(self, end: int | None) -> None:
        due = [source for source in self._closed if end is None or source.pages[0].id < end]
        self._closed = [source for source in self._closed if not (end is None or source.pages[0].id < end)]
        for source in sorted(due, key=lambda source: source.pages[0].id):
            calls = [source.hits, source.inner_hits, source.later]
            if source.pages[0].id in self._explained:
                calls = [[call for call in some if call.id not in self._explained] for some in calls]
            if len(calls[0]) > 1 and (flow := explain(source.pages, *calls)):
                self._explained.update(call.id for call in flow.details)
                self._found.append(sign_of(flow))
                if self.flows is not None:
                    self.flows.append(flow)

    def open_from(self) -> int | None:
        return min((source.pages[0].id for source in self._open.values()), default=None)

    def signs(self) -> list[Sign]:
        """Where two lists explain the same calls, the one that explains more wins, and then the later one."""
        for identity in list(self._open):
            self._close(identity)
        self._explain_before(None)
        kept: list[Sign] = []
        claimed: set[int] = set()
        for sign in sorted(self._found, key=lambda sign: (-sign.wasted_calls, -sign.calls[0])):
            details = [call for call in sign.calls if call >= (sign.repeats_from or 0)]
            if 2 * len(claimed.intersection(details)) <= len(details):
                claimed.update(details)
                kept.append(sign)
        return kept


def sign_of(flow: Flow) -> Sign:
    first, details, listing = flow.steps[0], flow.details, flow.listing
    facts = {
        **step_facts(first),
        "rows": len(listing.rows),
        "pages": len(flow.pages),
        "form": listing.form,
        "further": [
            {"tool": it.first.key, "level": it.listing.level + 1, **_placement(it)} for it in flow.all_steps[1:]
        ],
        **list_facts(_table_of(flow), flow.pages[0].arguments),
    }
    calls = (flow.pages[0].id, *sorted(call.id for call in (*flow.pages[1:], *details)))
    tools = (flow.pages[0].key, *dict.fromkeys(step.first.key for step in flow.all_steps))
    # The same tools can serve many questions, as with SQL or paths, and each question takes its own fix.
    templates = (with_list_arguments(it, flow.pages[0]) for step in flow.all_steps for it in step.templates)
    subject = " ".join(str(it) for it in templates if not it.is_whole or tools[0] in tools[1:])
    wasted = sum(call.tokens for call in details)
    return Sign(Kind.N_PLUS_ONE, tools, calls, facts, len(details), wasted, subject, repeats_from=details[0].id)


def _table_of(flow: Flow) -> Table | None:
    """The list as `expand` would find it."""
    page, listing = flow.pages[0], flow.listing
    path = tuple(filter(None, listing.at.split(".")))
    table = Table.at(page.data, path) if listing.form in ("JSON", "objects") else None
    return table if table and not table.is_single else None


def _placement(step: Step) -> Json:
    template = step.anchored
    return {
        "parameter": joined(*(path_step(it) for it in template.path if isinstance(it, str))),
        "join_field": joined(*map(path_step, step.anchor.field.path)),
        "placed_in": None if template.is_whole else storable(str(template), 300),
        "fetched": step.fetched,
    }


def step_facts(step: Step) -> Json:
    samples = step.calls[:30]
    known = typical(it for _, row in samples for it in (row.data, holder(step, row)))
    answers = [call.value for call, _ in samples if call.is_ok]
    details = [answer if (text := text_in(answer)) is None else as_record(text) for answer in answers]
    fields = lacking_fields(details, known, whole=_detail_name(step))[:100]
    return {
        **_placement(step),
        "missing_fields": [it.name for it in fields],
        "detail_fields": [asdict(it) for it in fields],
    }


def _detail_name(step: Step) -> str:
    """What to call a row's whole detail: `files`, for a tool that gets a pull request's files."""
    last = "".join(words_of(step.first.name)[-1:])
    return field_name(last if nouns_of(last) and not step.anchored.is_sql else "")


def detail_names(flow: Flow) -> dict[Step, str]:
    """A field for each step that no row and no other step has."""
    names: dict[Step, str] = {}
    for step in flow.all_steps:
        taken = {*names.values(), *(name for row in step.listing.rows[:50] for name in row.data)}
        name = _detail_name(step)
        choices = (name, f"{name}_detail", *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
        names[step] = next(it for it in choices if it not in taken)
    return names
