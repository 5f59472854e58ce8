"""When an account of some calls is more than chance, and the whole pattern that one list explains."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from registry.policy.findings.flows.learning import Listing, Row, Step, listings_of, patterned, steps_from, strength
from registry.policy.findings.missing_fields import unwrapped
from registry.policy.findings.types import LoggedCall
from registry.policy.text.jsontext import Json
from registry.policy.tools.naming import nouns_of

FEWEST_ROWS = 5
"""Opening a few of the rows is reading, not a pattern. One less will do when they are all the rows."""
_MOST_STEPS = 4
_TITLES = ("title", "name", "subject", "summary")
_OWN_IDS = {"id", "number", "index", "key", "iid"}


@dataclass(frozen=True, eq=False)
class Flow:
    """A list's pages, and the calls that were made from their rows."""

    pages: list[LoggedCall]
    steps: list[Step]

    @property
    def listing(self) -> Listing:
        return self.steps[0].listing

    @property
    def all_steps(self) -> list[Step]:
        return [it for step in self.steps for it in (step, *step.inner)]

    @property
    def details(self) -> list[LoggedCall]:
        return sorted((call for step in self.all_steps for call, _ in step.calls), key=lambda call: call.id)


@dataclass
class _Unexplained:
    hits: list[LoggedCall]
    inner_hits: list[LoggedCall]
    later: list[LoggedCall]

    def without(self, step: Step) -> "_Unexplained":
        taken = {call.id for call, _ in step.calls}
        return _Unexplained(*([it for it in calls if it.id not in taken] for calls in vars(self).values()))


def explain(
    pages: list[LoggedCall], hits: list[LoggedCall], inner_hits: list[LoggedCall], later: list[LoggedCall]
) -> Flow | None:
    """`hits` share new words with the pages, and `inner_hits` with the answers to those."""
    left, steps = _Unexplained(hits, inner_hits, later), list[Step]()
    answers: list[tuple[LoggedCall, Row | None]] = [(page, None) for page in pages]
    listings = [*listings_of(answers), *patterned(answers, hits)]
    while len(steps) < _MOST_STEPS:
        found = [step for listing in listings for step in steps_from(listing, left.hits, left.later)]
        for step in sorted(filter(lambda it: _is_no_chance(it, later), found), key=strength, reverse=True)[:3]:
            if not (_is_enough(step) or step.fetched == step.possible > 1):
                continue
            rest = _add_inner(step, left.without(step))
            if _is_enough(step) or step.inner:
                left, listings = rest, [step.listing]
                steps.append(step)
                break
        else:
            break
    return Flow(pages, sorted(steps, key=lambda step: step.first.id)) if steps else None


def _add_inner(step: Step, left: _Unexplained) -> _Unexplained:
    if len(left.inner_hits) < FEWEST_ROWS - 1 or not step.is_exact:
        return left
    answers: list[tuple[LoggedCall, Row | None]] = list(step.calls)
    listings = [*listings_of(answers), *patterned(answers, left.inner_hits)]
    while len(step.inner) < _MOST_STEPS:
        found = (it for listing in listings for it in steps_from(listing, left.inner_hits, left.later))
        sound = [it for it in found if _is_enough(it) and _is_of_inner_rows(it) and _is_no_chance(it, left.later)]
        if not sound:
            break
        step.inner.append(best := max(sound, key=strength))
        left, listings = left.without(best), [best.listing]
    return left


def _is_of_inner_rows(step: Step) -> bool:
    """A detail that repeats its row's id does not make a second call for that row a call for the detail's rows."""
    rows = [row for _, row in step.calls if row.parent]
    echoes = sum(row.cells[step.anchor.field] in row.parent.cells.values() for row in rows if row.parent)
    parents = len({id(row.parent) for row in rows})
    return step.is_exact and parents > 1 and (echoes < len(rows) or step.fetched > parents)


def _is_enough(step: Step) -> bool:
    return step.fetched >= FEWEST_ROWS or step.fetched == step.possible == FEWEST_ROWS - 1


def _is_no_chance(step: Step, later: Sequence[LoggedCall]) -> bool:
    pages = {(id(row), call.page) for call, row in step.calls}
    if len(step.calls) >= 3 * len(pages):
        return False  # Polling.
    values, share = step.values(step.anchor), step.fetched / step.possible
    are_words = all(value.isalpha() for value in values)
    if (step.listing.pattern or step.anchor.cut) and are_words and share < 0.5:
        return False  # Any long text has some of the words that one searches for.
    return any(len(value) > 3 for value in values) or _are_its_numbers(step, later, share)


def _are_its_numbers(step: Step, later: Sequence[LoggedCall], share: float) -> bool:
    """Small numbers are in many lists by chance, so they need more than a match."""
    template, first, last = step.anchored, step.first, step.calls[-1][0]
    before = template.before(template.parts.index(step.anchor))
    rest = {path: text for path, text in first.asked.items() if all(path != it.path for it in step.templates)}
    frame = re.compile("".join(re.escape(it) if isinstance(it, str) else ".+" for it in template.parts), re.DOTALL)
    alike = (call for call in later if call.key == first.key and first.id <= call.id <= last.id)
    turns = sum(
        bool(frame.fullmatch(it.asked.get(template.path, ""))) and rest.items() <= it.asked.items() for it in alike
    )
    if len(step.calls) < 0.7 * turns:
        return False
    same = [
        row[name] == detail[name] for row, detail in _pairs(step) for name in _TITLES if name in row and name in detail
    ]
    if same and step.anchor.field.path[-1].lower() in _OWN_IDS:
        return 2 * sum(same) >= len(same)
    source = step.calls[0][1].told_by
    sent = re.sub(r"(?i)\b(order|group) by\b", "", " ".join(source.asked.values()))
    listed = nouns_of(f"{source.name} {step.listing.at} {step.anchor.name}")
    if template.is_whole:
        return bool(listed & nouns_of(f"{first.name} {template.parameter}")) or share >= 0.8
    label = "".join(re.findall(r"\w+", before)[-1:])
    is_an_id = bool(re.search(r"(?i)(id|key|number|no)\W*$|[/#-]$|^$", before))
    return bool((listed | nouns_of(sent[:2000])) & nouns_of(label)) or (is_an_id and share >= 0.8)


def _pairs(step: Step) -> Iterator[tuple[Json, Json]]:
    for call, row in step.calls[:30]:
        if isinstance(detail := unwrapped(call.data)[1], dict):
            yield holder(step, row), detail


def holder(step: Step, row: Row) -> Json:
    """The object that has the joining field: the row, or something in it such as GraphQL's `node`."""
    found = row.data
    for name in step.anchor.field.path[:-1]:
        found = found[name]
    return found
