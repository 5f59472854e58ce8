"""What the policy can say. The config file, the pages and the REST API are all checked against these."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from registry.policy.approvals.gates import Confirm, DryRun
from registry.policy.config.fields import (
    AllOrNone,
    AnyCase,
    Count,
    Entry,
    JsonValue,
    Name,
    Number,
    OneOrMany,
    Pattern,
    Permission,
    ServedName,
    Tag,
    Text,
    ToolKey,
    matching,
)
from registry.policy.limits.budgets import Budgets, Money
from registry.policy.limits.loops import LoopRules
from registry.policy.quality.lint.names import Rule
from registry.policy.results.fixes import Expansion, FieldName, Filter, Pages
from registry.policy.results.paths import FieldPath
from registry.policy.text.jsontext import digest
from registry.policy.upstreams.credentials import CredentialKind, OAuthClient
from registry.policy.upstreams.openapi.auth import Auth
from registry.policy.upstreams.relays import Relay

Effect = Literal["read", "write", "destructive"]
CallerField = Literal["id", "name", "email", "role"]
UpstreamKind = Literal["stdio", "url", "openapi", "catalog"]
Patterns = Annotated[tuple[Pattern, ...], OneOrMany]
Lines = Annotated[tuple[Text, ...], OneOrMany]
HeaderName = Annotated[str, matching(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "A header's name has no spaces or colon.")]
VariableName = Annotated[str, matching(r"[^=\x00]+", "A variable's name has no '='.")]
UPLOADED = "(uploaded)"
"""Stands in `openapi` for a document that has neither a URL nor a path."""


class UpstreamPolicy(Entry):
    """A server behind the gateway. Secrets appear only as `${NAME}`; their values are kept outside the policy."""

    command: tuple[Text, ...] | None = Field(None, min_length=1)
    env: dict[VariableName, Text] = {}
    cwd: Text | None = None
    url: Text | None = None
    transport: Annotated[Literal["auto", "http", "sse"], AnyCase] = "auto"
    headers: dict[HeaderName, Text] = {}
    openapi: Text | None = None
    base_url: Text | None = None
    auth: Auth | None = None
    credential: Annotated[CredentialKind, AnyCase] = "shared"
    oauth: OAuthClient | None = None
    token_header: HeaderName = "Authorization"
    signed_caller: bool = False
    catalog: Text | None = None
    prefix: Annotated[str, matching(r"[A-Za-z0-9_-]{0,40}", "Use up to 40 letters, digits, '_' and '-'.")] | None = None
    timeout: Annotated[float, Number, Field(gt=0, le=3600)] = 30
    capture: bool = True
    resources: Annotated[Patterns, AllOrNone] = ()
    prompts: Annotated[Patterns, AllOrNone] = ()
    relay: Annotated[tuple[Annotated[Relay, AnyCase], ...], OneOrMany] = ()
    isolated: bool = False
    max_isolated: Annotated[int, Number, Field(ge=1, le=1000)] = 10
    idle_timeout: Annotated[float, Number, Field(gt=0, le=86_400)] = 600

    # Set by `services.upstreams`, never by a person: see DERIVED_FIELDS.
    origin: str = ""
    from_operator: bool = False

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(bool(source) for source in (self.command, self.url, self.openapi, self.catalog)) != 1:
            raise ValueError("Give exactly one of command, url, openapi and catalog.")
        if (self.env or self.cwd) and not self.command:
            raise ValueError("env and cwd go with a command. For a url, use headers.")
        if (self.base_url or self.auth) and not self.openapi:
            raise ValueError("base_url and auth go with openapi. For an MCP server, use url and headers.")
        if ((self.headers and not self.openapi) or self.transport != "auto") and not self.url:
            raise ValueError("headers and transport go with a url. For a command, use env.")
        return self

    @model_validator(mode="after")
    def _speaks_mcp_if_it_must(self) -> Self:
        if (self.resources or self.prompts or self.relay or self.isolated) and not (self.command or self.url):
            raise ValueError("resources, prompts, relay and isolated go with an MCP server: a command or a url.")
        return self

    @model_validator(mode="after")
    def _can_get_its_credential(self) -> Self:
        if (self.credential != "shared" or self.signed_caller) and not (self.url or self.openapi):
            raise ValueError("credential and signed_caller go with an upstream that is reached over HTTP.")
        if bool(self.oauth) != (self.credential in ("client_credentials", "personal_oauth")):
            raise ValueError("oauth and a credential of client_credentials or personal_oauth go together.")
        if self.oauth and self.credential == "personal_oauth" and not self.oauth.authorize_url:
            raise ValueError("For personal connections, give oauth an authorize_url.")
        return self

    @field_validator("relay")
    @classmethod
    def _in_one_order(cls, relay: tuple[Relay, ...]) -> tuple[Relay, ...]:
        return tuple(name for name in get_args(Relay) if name in relay)

    @property
    def kind(self) -> UpstreamKind:
        return "stdio" if self.command else "url" if self.url else "openapi" if self.openapi else "catalog"

    @property
    def is_personal(self) -> bool:
        return self.credential in ("personal_token", "personal_oauth")

    @property
    def home(self) -> str:
        """The origin that its calls go to."""
        return self.origin.partition(" ")[0]

    @property
    def binding(self) -> str:
        """A digest of all that decides where a token for it is sent."""
        return digest([self.home, self.credential, self.oauth and [self.oauth.token_url, self.oauth.client_id]])

    @property
    def document_url(self) -> str | None:
        """`openapi`, unless that is a file's path or the label of an upload."""
        return self.openapi if re.match(r"\s*(\w+://|\$\{)", self.openapi or "") else None

    @property
    def is_uploaded(self) -> bool:
        """Its catalog or document came through a page or the API, so there is nothing to read again."""
        is_a_file = bool(self.catalog or self.openapi) and not self.document_url
        return self.openapi == UPLOADED or (is_a_file and not self.from_operator)

    @property
    def address(self) -> str:
        """A digest that differs between two entries that may reach different servers."""
        places = [self.command, self.cwd, self.url, self.origin, self.catalog, self.openapi, self.base_url]
        return digest([*places, *([self.oauth.token_url] if self.oauth else [])])


DERIVED_FIELDS = ("origin", "from_operator")


class ParameterPolicy(Entry):
    description: Text | None = None
    value: JsonValue = None
    from_caller: Annotated[CallerField, AnyCase] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if "value" in self.model_fields_set and self.value is None:
            raise ValueError("A fixed value cannot be empty or null. Give a value, or leave the key out.")
        if self.value is not None and self.from_caller:
            raise ValueError("Give either a fixed value or from_caller, not both.")
        return self

    @property
    def is_supplied(self) -> bool:
        """The gateway fills it in, and the agent never sees it."""
        return self.value is not None or self.from_caller is not None


class ToolPolicy(Entry):
    """Overrides of one tool. Whatever is left out follows the upstream's pinned definition."""

    hidden: bool = False
    name: ServedName | None = None
    title: Text | None = None
    tags: Annotated[tuple[Tag, ...], OneOrMany] = ()
    description: Text | None = None
    use_when: Text | None = None
    avoid_when: Text | None = None
    confused_with: Annotated[tuple[ToolKey, ...], OneOrMany] = ()
    caveats: Lines = ()
    examples: Lines = ()
    effect: Annotated[Effect, AnyCase] | None = None
    idempotent: bool | None = None
    open_world: bool | None = None
    permission: Permission | None = None
    confirm: Confirm | None = None
    dry_run: DryRun | None = None
    cost: Money | None = None
    budget: Budgets | None = None
    polled: bool | None = None
    max_result_tokens: Count | None = None
    parameters: dict[str, ParameterPolicy] = {}
    rows: Text | None = None
    pages: Pages | None = None
    expand: Annotated[tuple[Expansion, ...], Field(max_length=5)] = ()
    filters: Annotated[dict[FieldName, Filter], Field(max_length=30)] = {}
    select: Annotated[tuple[FieldPath, ...], OneOrMany, Field(max_length=100)] = ()
    viewer: bool = False
    waive: dict[Rule, Annotated[Text, matching(r"(?s).*\S.*", "Give a reason.")]] = {}

    @field_validator("parameters")
    @classmethod
    def _in_one_order(cls, parameters: dict[str, ParameterPolicy]) -> dict[str, ParameterPolicy]:
        return {name: rule for name, rule in sorted(parameters.items()) if rule != ParameterPolicy()}


class RolePolicy(Entry):
    """A pattern with a '/' matches tools by key; any other matches permissions. `deny` wins."""

    description: Text | None = None
    allow: Patterns = ()
    deny: Patterns = ()
    max_tools: Count | None = None
    max_tokens: Count | None = None
    discovery: Annotated[Literal["list", "search"], AnyCase] = "list"
    pinned: Patterns = ()
    """Tool keys that search mode lists all the same."""
    budget: Budgets | None = None
    loops: LoopRules = LoopRules()
    require_run: bool = False
    run_profile: Name | None = None
    run_tools: bool = False


class AgentPolicy(Entry):
    """Limits for the agent of this name, on top of its role's. Its key is live state, and is not here."""

    budget: Budgets | None = None


class ScenePolicy(Entry):
    """Patterns over tool keys, such as `tracker/list_*`."""

    description: Text | None = None
    tools: Patterns = ()
    max_tools: Count | None = None
    max_tokens: Count | None = None
