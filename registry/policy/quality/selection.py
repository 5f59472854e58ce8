"""Scores of selection tests: whether the right tool was picked for each request."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

TOP = 5


@dataclass(frozen=True)
class Trial:
    request: str
    tool: str
    """The one that should be picked."""
    picked: tuple[str, ...]
    """Best first. A model picks only one, or none."""
    role: str = ""
    picked_live: tuple[str, ...] | None = None
    """None if the role is not published."""
    is_held: bool = True
    """Whether the role has the tool at all. Without it, no wording could win the case."""

    @property
    def first(self) -> str | None:
        return next(iter(self.picked), None)

    @property
    def is_right(self) -> bool:
        return self.first == self.tool

    @property
    def was_right(self) -> bool | None:
        return None if self.picked_live is None else self.picked_live[:1] == (self.tool,)


@dataclass(frozen=True)
class Score:
    trials: Sequence[Trial]

    def _share(self, count: int) -> float:
        return count / len(self.trials) if self.trials else 0

    @property
    def top1(self) -> float:
        return self._share(len(self.trials) - len(self.misses))

    @property
    def top5(self) -> float:
        return self._share(sum(trial.tool in trial.picked[:TOP] for trial in self.trials))

    @property
    def compared(self) -> "Score":
        """The cases of published roles: only on these can the draft be set against the live release."""
        return Score([trial for trial in self.trials if trial.was_right is not None])

    @property
    def unpublished(self) -> "Score":
        return Score([trial for trial in self.trials if trial.was_right is None])

    @property
    def live_top1(self) -> float | None:
        """A share of the `compared` cases."""
        verdicts = [trial.was_right for trial in self.compared.trials]
        return verdicts.count(True) / len(verdicts) if verdicts else None

    @property
    def not_held(self) -> list[tuple[str, str, int]]:
        """Each role and tool that cases expect though the role lacks the tool, and how many. Commonest first."""
        pairs = Counter((trial.role, trial.tool) for trial in self.trials if not trial.is_held)
        return [(role, tool, count) for (role, tool), count in pairs.most_common()]

    @property
    def misses(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.is_right]

    @property
    def better(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.is_right and trial.was_right is False]

    @property
    def worse(self) -> list[Trial]:
        return [trial for trial in self.misses if trial.was_right]

    @property
    def confused(self) -> list[tuple[str, str, int]]:
        """The tool that was meant, the one that was picked, and how often. Commonest first."""
        pairs = Counter((trial.tool, trial.first) for trial in self.misses if trial.first and trial.is_held)
        return [(meant, picked, count) for (meant, picked), count in pairs.most_common()]
