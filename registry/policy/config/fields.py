"""The kinds of value that policy entries are made of, and how a bad one is explained."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from registry.policy.config.widening import Widens
from registry.policy.text import jsontext


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    # A section's model says what it means when one of its entries comes or goes. BY_PARTS compares it with defaults.
    if_added: ClassVar[Widens | None] = None
    if_removed: ClassVar[Widens | None] = None


def matching(pattern: str, rule: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f"{jsontext.storable(value, 80)!r} cannot be used. {rule}")
        return value

    return AfterValidator(check)


def _before(kind: type, convert: Callable[[Any], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: convert(value) if isinstance(value, kind) else value)


def _json_value(value: Any) -> Any:
    try:
        return jsontext.loads(jsontext.dumps(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"This is not a JSON value ({error}). Put quotes around it to send it as text.") from error


def _whole_characters(value: Any) -> Any:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("This holds half of a surrogate pair. Write the whole character.") from None
    return value


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Give a number here, not true or false.")
    return value


def _all_or_none(value: Any) -> Any:
    """A switch may come as text, from a variable or in quotes. The first release stored it as a list of that word."""
    if isinstance(value, list | tuple) and len(value) == 1 and str(value[0]).lower() in ("true", "false"):
        value = value[0]
    if isinstance(value, str):
        value = _SWITCHES.get(value.strip().lower(), value)
    return (["*"] if value else []) if isinstance(value, bool) else value


_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Number = BeforeValidator(_not_a_switch)
AnyCase = _before(str, lambda text: text.strip().lower())
OneOrMany = _before(str, lambda text: [text])
AllOrNone = BeforeValidator(_all_or_none)

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
NAME_RULE = "Use up to 64 letters, digits, '_' and '-', starting with a letter or digit."

AGENT_NAME_PATTERN = r"\w[\w .@-]{0,63}"
AGENT_NAME_RULE = "Use up to 64 letters, digits, spaces and . @ _ -, starting with a letter or digit."

Name = Annotated[str, matching(NAME_PATTERN, NAME_RULE)]
ServedName = Annotated[str, matching(r"[A-Za-z0-9_-]{1,64}", "Use 1 to 64 letters, digits, '_' and '-'.")]
ToolKey = Annotated[str, matching(r"[A-Za-z0-9_-]+/[^\x00]+", "Name a tool as upstream/original_name.")]
Tag = Annotated[str, matching(r"[\w-]{1,64}", "Use up to 64 letters, digits, '_' and '-'.")]
Permission = Annotated[str, matching(r"[\w.:-]{1,128}", "Use letters, digits and . : _ -, as in salaries:view.")]
Pattern = Annotated[str, matching(r"[^\x00-\x1f]{1,300}", "Write one pattern on a line, such as *:read.")]
Text = Annotated[str, Field(max_length=20_000), _before(str, lambda text: text.replace("\r\n", "\n"))]
Count = Annotated[int, Number, Field(ge=1, le=10**12)]
AgentsJson = Annotated[Any, AfterValidator(_json_value)]
JsonValue = Annotated[AgentsJson, AfterValidator(_whole_characters)]
