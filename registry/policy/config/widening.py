"""How a policy field says, at its definition, whether a change to it lets agents do more.

Put one or more of these in the field's `Annotated`. `releases.widenings` reads them, and takes any change to a field
that has none for a widening. In a sentence, `{key}` is the entry's name, `{field}` the field's, `{was}` and `{now}` its
values, and for lists and mappings `{items}` is what came or went.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from registry.policy.releases.diff import Diff


@dataclass(frozen=True)
class Edit:
    """One field of an entry that changes. The field itself may be the same on both sides."""

    diff: "Diff"
    section: str
    key: str
    path: tuple[str, ...]
    """Empty when a whole entry comes or goes."""
    was: Any
    now: Any

    @property
    def name(self) -> str:
        """A tool goes by its served name."""
        return self.diff.after.tools[self.key].name if self.section == "tools" else self.key

    def say(self, sentence: str, items: Iterable[Any] = ()) -> str:
        listed = ", ".join(map(str, items))
        return sentence.format(key=self.name, field=".".join(self.path), was=self.was, now=self.now, items=listed)


Judge = Callable[[Edit], Iterable[str]]


@dataclass(frozen=True, eq=False)
class Widens:
    judge: Judge
    """Gives a sentence for each way in which the edit widens access."""


def harmless(reason: str) -> Widens:
    """No change to it widens access. `reason` is for whoever reads the definition."""
    return Widens(lambda _: ())


WORDING = harmless("It changes what agents are told, and not what they can do.")
BY_ACCESS = harmless("It decides who is served what, and the review compares that for each role and scene.")
BY_PARTS = harmless("It holds a model, or a mapping of them, whose own fields are compared one by one.")
IN_WHOLE = harmless("The field that holds this model judges all of it, this part included.")


def _when(test: Callable[[Any, Any], Any], sentence: str) -> Widens:
    return Widens(lambda edit: [edit.say(sentence)] if test(edit.was, edit.now) else [])


def when_changed(sentence: str) -> Widens:
    # Python holds that 1 == True; JSON does not.
    return _when(lambda was, now: was != now or isinstance(was, bool) != isinstance(now, bool), sentence)


def when_on(sentence: str) -> Widens:
    return _when(lambda was, now: now and not was, sentence)


def when_off(sentence: str) -> Widens:
    return _when(lambda was, now: was and not now, sentence)


def when_raised(sentence: str) -> Widens:
    """For a limit, where None means that there is none."""
    return _when(lambda was, now: was is not None and (now is None or now > was), sentence)


def when_eased(strictest_first: tuple[Any, ...], sentence: str) -> Widens:
    return _when(lambda was, now: strictest_first.index(now) > strictest_first.index(was), sentence)


def when_extended(sentence: str) -> Widens:
    """For a list of what is allowed."""
    return Widens(lambda edit: _beyond(edit, edit.now, edit.was, sentence))


def when_shortened(sentence: str) -> Widens:
    """For a list of what is forbidden or required."""
    return Widens(lambda edit: _beyond(edit, edit.was, edit.now, sentence))


def _beyond(edit: Edit, these: Any, those: Any, sentence: str) -> list[str]:
    items = [item for item in these or () if item not in (those or ())]
    return [edit.say(sentence, items)] if items else []


@dataclass(frozen=True)
class NamedJudge:
    name: str

    def __call__(self, edit: Edit) -> Iterable[str]:
        return self.resolve()(edit)

    def resolve(self) -> Judge:
        judge: Judge = pkgutil.resolve_name(f"registry.policy.{self.name}")
        return judge


def judged_by(name: str) -> Widens:
    """A judge as "module:function" under `registry.policy`. One that reads the policy cannot be imported by it."""
    return Widens(NamedJudge(name))
