"""Judges one call by the rules that cover it. The gateway, the box that tries a call and the replay all ask here."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from registry.policy.masks.mask import holds_a_secret
from registry.policy.masks.rules import MaskRule
from registry.policy.rules.entry import Requirement, RulePolicy
from registry.policy.rules.requirements import Check, Identified, check_of, in_words, own_arguments
from registry.policy.text.jsontext import Json, dumps, storable
from registry.policy.tools.tool import Tool

_LISTED_IN_A_REFUSAL = 50
_CEL_CHARACTERS_SERVED = 200
_ALWAYS_REFUSED = "Every call is refused."


class Result(StrEnum):
    PASSED = "passed"
    DENIED = "denied"
    HELD = "held"
    WOULD_DENY = "would_deny"
    WOULD_HOLD = "would_hold"
    NOT_SET_OFF = "not_set_off"
    """Its `after` has not been met."""


@dataclass(frozen=True)
class Verdict:
    rule: str
    result: Result
    why: str = ""
    """What in the call did not pass, as a sentence."""
    allowed: str = ""
    """What would pass, and the rule's own message."""
    set_off_by: tuple[int, ...] = ()
    """The ids of the calls that met its `after`."""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.why, self.allowed]))


@dataclass(frozen=True)
class Judgement:
    verdicts: tuple[Verdict, ...] = ()

    @cached_property
    def denial(self) -> Verdict | None:
        return next((it for it in self.verdicts if it.result is Result.DENIED), None)

    @cached_property
    def holds(self) -> tuple[Verdict, ...]:
        return tuple(it for it in self.verdicts if it.result is Result.HELD)

    def together_with(self, other: "Judgement") -> "Judgement":
        """Of a rule that is in both, the verdict that objects."""
        verdicts = {it.rule: it for it in self.verdicts}
        verdicts |= {it.rule: it for it in other.verdicts if it.rule not in verdicts or it.why}
        return Judgement(tuple(verdicts.values()))

    def logged(self, *, reasons: bool) -> str:
        """For the call log. A reason may name a table from the call, so it goes only where payloads do."""
        return self._in_full if reasons else self._text(reasons=False)

    @cached_property
    def _in_full(self) -> str:
        return self._text(reasons=True)

    def _text(self, *, reasons: bool) -> str:
        rows = [
            {"rule": it.rule, "result": it.result.value, **({"why": str(it)} if reasons and it.why else {})}
            | ({"after": list(it.set_off_by)} if it.set_off_by else {})
            for it in self.verdicts
        ]
        return dumps(rows) if rows else ""


@dataclass(frozen=True, eq=False)
class AppliedRule:
    """One rule as it bears on one tool."""

    name: str
    policy: RulePolicy
    tool: Tool

    @cached_property
    def fixed(self) -> Json:
        return {name: value for name, value in self.policy.set.items() if self.tool.original and self.tool.takes(name)}

    @cached_property
    def lacking(self) -> list[str]:
        """The arguments of a `set` or a condition of which the tool has none."""
        unmet = (it.argument for it in self.policy.require if it.argument and not own_arguments(it, self.tool))
        return list(self.policy.set) if self.policy.set and not self.fixed else list(next(unmet, ()))

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        if self.policy.acts_on_every_call:
            return (lambda *_: "it applies to every call of this tool",)
        if self.lacking:
            # Else an agent could pass by adding an argument that the upstream ignores.
            fault = f"this tool has no parameter {' or '.join(self.lacking)}, so no call to it can pass"
            return (lambda *_: fault,)
        checks = tuple(check_of(it, self.tool) for it in self.policy.require)
        checks += (self._sends_no_secret,) if self.policy.refuse_secrets else ()
        return (self._is_as_set, *checks) if self.fixed and not self.policy.is_enforced else checks

    def _sends_no_secret(self, arguments: Json, _: Identified) -> str | None:
        own = {name: it for name, it in arguments.items() if name not in self.tool.supplied and name not in self.fixed}
        return "its arguments hold what looks like a secret, and none may be sent" if holds_a_secret(own) else None

    def _is_as_set(self, arguments: Json, _: Identified) -> str | None:
        other = next((name for name, value in self.fixed.items() if arguments.get(name) != value), None)
        return other and f"`{other}` would have been replaced"

    @cached_property
    def failing(self) -> Result:
        if self.policy.action == "deny":
            return Result.DENIED if self.policy.is_enforced else Result.WOULD_DENY
        return Result.HELD if self.policy.is_enforced else Result.WOULD_HOLD


@dataclass(frozen=True, eq=False)
class Coverage:
    """The rules that cover one role's calls to one tool, in the order of their names."""

    rules: tuple[AppliedRule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    @cached_property
    def signature(self) -> tuple[str, ...]:
        """The same in every snapshot in which these rules are."""
        return tuple(f"{it.name} {it.policy.model_dump_json()}" for it in self.rules)

    @cached_property
    def enforced(self) -> tuple[AppliedRule, ...]:
        return tuple(it for it in self.rules if it.policy.is_enforced)

    @cached_property
    def fixed(self) -> Json:
        """The values that the gateway fills in, over any that the tool's own overrides give."""
        return {name: value for it in self.enforced for name, value in it.fixed.items()}

    @cached_property
    def masks(self) -> tuple[MaskRule, ...]:
        return tuple(
            MaskRule(name, it.is_enforced, frozenset(it.mask), frozenset(it.patterns.items()), frozenset(it.drop))
            for name, it in ((rule.name, rule.policy) for rule in self.rules)
            if it.hides
        )

    @cached_property
    def may_hold(self) -> bool:
        return any(it.failing is Result.HELD and it.checks for it in self.rules)

    @cached_property
    def parses(self) -> bool:
        """Whether judging takes time that grows quickly with the arguments."""
        return any(
            rule.policy.refuse_secrets or any(it.sql or it.cel for it in rule.policy.require) for rule in self.rules
        )

    @cached_property
    def _passed(self) -> Judgement:
        return Judgement(tuple(Verdict(it.name, Result.PASSED) for it in self.rules))

    def judge(self, arguments: Json, caller: Identified, set_off: Container[str] | None = None) -> Judgement:
        """`arguments` are those to be sent, with the `fixed` values in them.

        `set_off` names the rules whose `after` has been met. Where that is not known, they all apply.
        """
        others: dict[str, Verdict] = {}
        for rule in self.rules:
            if set_off is not None and rule.policy.after and rule.name not in set_off:
                others[rule.name] = Verdict(rule.name, Result.NOT_SET_OFF)
                continue
            for check in rule.checks:
                if fault := check(arguments, caller):
                    why = f"{fault[0].upper()}{fault[1:]}."
                    others[rule.name] = Verdict(rule.name, rule.failing, why, self._allowed[rule.name])
                    break
        if not others:
            return self._passed
        return Judgement(tuple(others.get(it.rule, it) for it in self._passed.verdicts))

    def readable(self, resources: list[Json], caller: Identified) -> list[Json]:
        """Without those whose `uri` is refused whatever the caller did before."""
        if not any(rule.checks for rule in self.enforced):
            return resources
        return [it for it in resources if not self.judge({"uri": it["uri"]}, caller, ()).denial]

    @cached_property
    def _allowed(self) -> Mapping[str, str]:
        found = {}
        for rule in self.rules:
            said = "" if rule.lacking else self._conditions(rule, _LISTED_IN_A_REFUSAL)
            opening = "Allowed only when" if rule.policy.action == "deny" else "No approval is needed when"
            found[rule.name] = " ".join(filter(None, [said and f"{opening} {said}.", rule.policy.message]))
        return found

    @cached_property
    def notice(self) -> str:
        """What the served description says, so that the model does not waste a call."""
        notices = dict.fromkeys(filter(None, (self._notice(it) for it in self.enforced)))
        return _ALWAYS_REFUSED if _ALWAYS_REFUSED in notices else "\n".join(notices)

    def _notice(self, rule: AppliedRule) -> str:
        policy, denies = rule.policy, rule.policy.action == "deny"
        if policy.acts_on_every_call or rule.lacking:
            said = "every call is refused" if denies else "every call needs a person's approval"
        elif conditions := self._conditions(rule, 8):
            said = f"allowed only when {conditions}" if denies else f"needs a person's approval unless {conditions}"
        else:
            return (policy.message or "") if policy.require else ""
        # `after` may name tools that this role does not see.
        said = f"After certain other calls, {said}." if policy.after else f"{said[0].upper()}{said[1:]}."
        return f"{said} {policy.message}" if policy.message and any(it.cel for it in policy.require) else said

    def _conditions(self, rule: AppliedRule, most: int) -> str:
        """It speaks of no parameter that is hidden from the agent."""
        hidden = {*self.fixed, *rule.tool.supplied}

        def words(it: Requirement) -> str | None:
            if it.cel is not None:
                is_told = rule.policy.message or any(name in it.cel for name in hidden)
                return None if is_told else storable(in_words(it), _CEL_CHARACTERS_SERVED)
            names = [name for name in own_arguments(it, rule.tool) if name.partition(".")[0] not in hidden]
            return in_words(it, names, most=most) if names else None

        secrets = "no argument holds a secret" if rule.policy.refuse_secrets else None
        return ", and ".join(filter(None, [*map(words, rule.policy.require), secrets]))


UNCOVERED = Coverage()
