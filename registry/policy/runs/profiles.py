"""What the policy says of runs, and what an orchestrator may send."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from registry.policy.config.fields import AgentsJson, AnyCase, Count, Entry, JsonValue, Name, Number, Text, matching
from registry.policy.config.widening import WORDING, harmless, judged_by, when_eased
from registry.policy.errors import Invalid
from registry.policy.limits.budgets import Amounts, Money, RunLimits, shown
from registry.policy.limits.loops import LoopRules
from registry.policy.schemas.validators import compile_schema
from registry.policy.text.jsontext import Json, dumps, storable

CLARIFY = "clarify"
CLARIFY_SCHEMA: Json = {
    "type": "object",
    "properties": {"parameter": {"type": "string", "pattern": r"\S", "maxLength": 200}, "question": {"type": "string"}},
    "required": ["parameter"],
}
MAX_DEPTH = 32
MAX_WAIT_SECONDS = 30
MAX_STATE_CHARACTERS = 256_000
_GOES_ON = when_eased(("stop", "fallback", "escalate"), "Run profile {key} changes {field} from {was} to {now}.")
_HANDED_BACK = harmless("It is only handed to the orchestrator.")


class ProfilePolicy(Entry):
    """Defaults and ceilings for a run, and what happens when a limit or a loop rule trips."""

    if_added = judged_by("limits.widenings:of_profile_loops")
    if_removed = harmless("No run can start with it, and no role may name it.")

    description: Annotated[Text | None, WORDING] = None
    limits: Annotated[RunLimits, judged_by("limits.widenings:of_profile")] = RunLimits()
    ceilings: Annotated[RunLimits, judged_by("limits.widenings:of_profile")] = RunLimits()
    checkpoint_every: Annotated[Count | None, judged_by("limits.widenings:of_profile")] = None
    loops: Annotated[LoopRules | None, judged_by("limits.widenings:of_profile_loops")] = None
    on_trip: Annotated[Literal["stop", "fallback", "escalate"], AnyCase, _GOES_ON] = "stop"
    fallback: Annotated[JsonValue, _HANDED_BACK] = None
    defaults: Annotated[dict[str, JsonValue], _HANDED_BACK] = {}
    """For a parameter that stays unclear."""
    answer_within: Annotated[int, Number, Field(ge=1, le=7 * 86_400), harmless("The run is paused meanwhile.")] = 3600
    on_unanswered: Annotated[Literal["stop", "fallback"], AnyCase, _GOES_ON] = "stop"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name, amount in self.limits.amounts.items():
            if amount > self.ceilings.amounts.get(name, amount):
                raise ValueError(f"The default for {name} is above its ceiling.")
        if "fallback" in (self.on_trip, self.on_unanswered) and self.fallback is None and not self.defaults:
            raise ValueError("To fall back, give a fallback, or defaults for the parameters that may be unclear.")
        return self

    def limits_for(self, asked: RunLimits) -> Amounts:
        ceilings = self.ceilings.amounts
        if over := [name for name, amount in asked.amounts.items() if amount > ceilings.get(name, amount)]:
            texts = {f"limits.{name}": f"The profile allows at most {shown(name, ceilings[name])}." for name in over}
            raise Invalid(fields=texts)
        return {**ceilings, **self.limits.amounts, **asked.amounts}


def _compiles(schema: Json) -> Json:
    try:
        compile_schema(schema)
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"This is not a usable JSON Schema: {storable(cause, 200)}") from None
    return schema


class ActionPolicy(Entry):
    """What a hand-off with this action must carry."""

    if_added = judged_by("releases.widenings:of_new_name")
    if_removed = judged_by("limits.widenings:of_action")

    description: Annotated[Text | None, WORDING] = None
    params: Annotated[dict[str, JsonValue], AfterValidator(_compiles), judged_by("limits.widenings:of_action")] = {}
    """A JSON Schema."""
    validator: Annotated[
        Annotated[str, matching(r"https?://[^\s@]+", "Give an http or https URL without a login.")] | None,
        judged_by("limits.widenings:of_action"),
    ] = None


def _small(value: Any) -> Any:
    if len(dumps(value)) > MAX_STATE_CHARACTERS:
        raise ValueError(
            f"This is longer than {MAX_STATE_CHARACTERS:,} characters. Store it elsewhere, and send a link."
        )
    return value


Label = Annotated[
    str, Field(strict=True), matching(r"[^\x00-\x1f\ud800-\udfff]{1,200}", "Give one line of up to 200 characters.")
]
Payload = Annotated[AgentsJson, AfterValidator(_small)]


class StartRun(Entry):
    name: Label = "run"
    limits: RunLimits = RunLimits()
    profile: Name | None = None
    scene: Name | None = None
    resumes: Annotated[int, Field(strict=True, ge=1, lt=2**63)] | None = None


class Fork(Entry):
    name: Label = "child"
    limits: RunLimits = RunLimits()
    scene: Name | None = None


class ReportUsage(Entry):
    model_tokens: Annotated[int, Field(strict=True, ge=0, le=10**10)] = 0
    cost: Annotated[Money, Field(le=10**6)] | None = None


class HandOff(Entry):
    sender: Label = Field(alias="from")
    receiver: Label = Field(alias="to")
    action: Label
    params: Payload = {}


class SaveCheckpoint(Entry):
    name: Label
    state: Payload = None


class Finish(Entry):
    reason: str = Field("", max_length=2000)


def narrowed(asked: Amounts, inherited: Amounts) -> Amounts:
    """A child's own limits. Those that are no tighter than an ancestor's are dropped: the ancestor's counter holds."""
    return {name: amount for name, amount in asked.items() if amount < inherited.get(name, amount + 1)}
