"""The policy is a set of entries, each with a section and a key. This checks one and gives its stored form."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from registry.policy.config.entries import (
    DERIVED_FIELDS,
    AgentPolicy,
    RolePolicy,
    ScenePolicy,
    ToolPolicy,
    UpstreamPolicy,
)
from registry.policy.config.fields import AGENT_NAME_PATTERN, AGENT_NAME_RULE, NAME_PATTERN, NAME_RULE, Entry
from registry.policy.errors import Invalid, did_you_mean
from registry.policy.quality.lint.names import GLOSSARY, WAIVERS, TermPolicy, WaiverPolicy
from registry.policy.releases.safeguards import PUBLISHING, SAFEGUARDS, PublishingPolicy
from registry.policy.rules.entry import RULES, RulePolicy
from registry.policy.runs.profiles import ActionPolicy, ProfilePolicy
from registry.policy.scripts.entry import COMPOSITES, CompositePolicy
from registry.policy.teams.entry import TEAMS, TeamPolicy
from registry.policy.text.jsontext import Json, storable

SECTIONS: dict[str, type[Entry]] = {
    "upstreams": UpstreamPolicy,
    "tools": ToolPolicy,
    COMPOSITES: CompositePolicy,
    "roles": RolePolicy,
    "scenes": ScenePolicy,
    RULES: RulePolicy,
    TEAMS: TeamPolicy,
    "agents": AgentPolicy,
    "profiles": ProfilePolicy,
    "actions": ActionPolicy,
    GLOSSARY: TermPolicy,
    WAIVERS: WaiverPolicy,
    SAFEGUARDS: PublishingPolicy,
}
"""The sections that people write, in the config file's order."""

DEFINITIONS = "definitions"
"""The section that holds each tool's pinned definition. Only accepting an upstream's offer writes it."""

BUILT_IN = "toolweir"
"""Stands where an upstream's name would in the keys of the gateway's own tools."""

Path = tuple[str | int, ...]
E = TypeVar("E", bound=Entry)

_PLAIN_WORDS = {
    "tuple_type": "Give a list here, such as [a, b].",
    "dict_type": "Give keys with values here.",
    "model_type": "Give keys with values here.",
    "string_type": "Give text here. In YAML, put quotes around it.",
    "string_unicode": "This text holds half of a surrogate pair. Remove it.",
    "bool_type": "Give true or false.",
    "bool_parsing": "Give true or false.",
    "int_parsing": "Give a whole number, with no separators.",
    "int_type": "Give a whole number, with no quotes or separators.",
    "missing": "This is required.",
}


class InvalidEntry(Invalid):
    """`problems` pairs the path inside the entry with what is wrong there; the config file turns it into a line."""

    def __init__(self, problems: Sequence[tuple[Path, str]]) -> None:
        self.problems = tuple(problems)
        super().__init__(fields={".".join(map(str, path)): message for path, message in problems})


def upstream_of(tool_key: str) -> str:
    return tool_key.partition("/")[0]


def check_key(section: str, key: str) -> None:
    if section == "tools":
        if not re.fullmatch(f"{NAME_PATTERN}/[^\0]+", key):
            raise Invalid(f"{storable(key, 80)!r} is not a tool's key. Write it as upstream/original_name.")
        return
    if section == "upstreams" and key.lower() == BUILT_IN:
        raise Invalid(fields={"name": f"{key!r} is kept for the gateway's own tools. Choose another name."})
    if section == SAFEGUARDS and key != PUBLISHING:
        raise Invalid(f"Unknown key {storable(key, 80)!r}. The one key here is {PUBLISHING!r}.")
    pattern, rule = {"agents": (AGENT_NAME_PATTERN, AGENT_NAME_RULE), GLOSSARY: (r"[^\W_][\w-]{0,63}", NAME_RULE)}.get(
        section, (NAME_PATTERN, NAME_RULE)
    )
    if not re.fullmatch(pattern, key):
        raise Invalid(fields={"name": f"{storable(key, 80)!r} cannot be a name. {rule}"})


def clean(section: str, body: Any) -> Json:
    """The entry as it is stored: checked, in one key order, without defaults. A null field means its default."""
    if isinstance(body, Mapping):
        body = {name: value for name, value in body.items() if value is not None or not _is_field(section, name)}
    return parse(SECTIONS[section], body).model_dump(mode="json", exclude_defaults=True)


def parse(model: type[E], body: Any) -> E:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidEntry([_explain(model, found) for found in error.errors()]) from None


def _is_field(section: str, name: object) -> bool:
    return name in SECTIONS[section].model_fields


def _explain(model: type[BaseModel], error: ErrorDetails) -> tuple[Path, str]:
    # pydantic puts markers such as "[key]" and the names of a union's members into the path.
    path = tuple(part for part in error["loc"] if not (isinstance(part, str) and part.startswith("[")))
    if error["type"] == "extra_forbidden":
        known = [name for name in _model_at(model, path[:-1]).model_fields if name not in DERIVED_FIELDS]
        hint = did_you_mean(str(path[-1]), known) or f" The keys here are {', '.join(known)}."
        return path, f"Unknown key {storable(str(path[-1]), 80)!r}.{hint}"
    message = _PLAIN_WORDS.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return path, message.replace("Input should", "This should").removesuffix(".") + "."


def _model_at(model: type[BaseModel], path: Path) -> type[BaseModel]:
    for part in path:
        if isinstance(part, str) and (field := model.model_fields.get(part)):
            model = next(_models_in(field.annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
