"""The masks of the rules that cover one call, and what the agent is told of them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from registry.policy.masks import fields
from registry.policy.masks.mask import Mask, mask_of
from registry.policy.masks.patterns import placeholder


class MaskRule(NamedTuple):
    name: str
    is_enforced: bool
    kinds: frozenset[str]
    patterns: frozenset[tuple[str, str]]
    drop: frozenset[str]


@dataclass(frozen=True)
class Masks:
    rules: tuple[MaskRule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    @cached_property
    def names(self) -> list[str]:
        """Of the rules that are enforced."""
        return [rule.name for rule in self.rules if rule.is_enforced]

    @cached_property
    def enforced(self) -> Mask | None:
        """All in one, so that a result is read once however many rules cover it."""
        return _joined([rule for rule in self.rules if rule.is_enforced]) if self.names else None

    @cached_property
    def observed(self) -> dict[str, Mask]:
        return {rule.name: _joined([rule]) for rule in self.rules if not rule.is_enforced}


NO_MASKS = Masks()


@lru_cache(maxsize=256)
def masks_of(rules: tuple[MaskRule, ...]) -> Masks:
    return Masks(tuple(dict.fromkeys(rules)))


def _joined(rules: Iterable[MaskRule]) -> Mask:
    _, _, kinds, patterns, drop = zip(*rules, strict=True)
    return mask_of(frozenset().union(*kinds), frozenset().union(*patterns), frozenset().union(*drop))


def notice_of(kinds: Collection[str]) -> str:
    """It gives no count and no dropped field's name, either of which might tell what is hidden."""
    marks = [placeholder(kind) for kind in sorted(kinds) if kind != fields.KIND]
    said = [f"Values that you may not see are replaced by {', '.join(marks)}."] if marks else []
    said += ["Some fields are left out or masked."] if fields.KIND in kinds else []
    return f"[Masked by a rule: {' '.join(said)} The source still has them, so do not write this back over it.]"
