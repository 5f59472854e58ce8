"""Servers as the MCP registry's `server.json` describes them. Only what starts one over stdio is read."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from registry.policy.errors import Invalid

_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
_FORMATS = {"number": "number", "integer": "number", "boolean": "boolean", "filepath": "filepath"}
_Format = Annotated[str, BeforeValidator(lambda value: _FORMATS.get(str(value), "string"))]


class _Part(BaseModel):
    # The schema spelt its keys in snake case until September 2025.
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, coerce_numbers_to_str=True)


class Input(_Part):
    """An argument, an environment variable, or a `{variable}` in the value of either."""

    type: Literal["positional", "named"] | None = None
    name: str = ""
    value_hint: str = ""
    description: str = ""
    placeholder: str = ""
    format: _Format = "string"
    value: _Text | None = None
    default: _Text | None = None
    choices: tuple[_Text, ...] = ()
    is_required: bool = False
    is_secret: bool = False
    is_repeated: bool = False
    variables: dict[str, "Input"] = {}


class _Transport(_Part):
    type: str = "stdio"


class Package(_Part):
    registry_type: str
    identifier: str = Field(min_length=1)
    version: str = ""
    registry_base_url: str = ""
    runtime_hint: str = ""
    transport: _Transport = _Transport()
    runtime_arguments: tuple[Input, ...] = ()
    package_arguments: tuple[Input, ...] = ()
    environment_variables: tuple[Input, ...] = ()


class Description(_Part):
    name: str = Field(min_length=1, max_length=200, pattern=r"^\S+$")
    title: str = ""
    description: str = ""
    packages: tuple[Package, ...] = ()


def entries_in(document: Any) -> Iterator[Any]:
    """One server, a list of them, or a page of the registry's own listing."""
    listed = document.get("servers", [document]) if isinstance(document, dict) else document
    if not isinstance(listed, list):
        raise Invalid("It is neither a server.json nor a list of them.")
    return (it.get("server", it) if isinstance(it, dict) else it for it in listed)


def description_of(entry: Any) -> Description:
    try:
        return Description.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(f"{'.'.join(map(str, first['loc'])) or 'The entry'}: {first['msg']}.") from None
