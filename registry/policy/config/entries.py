"""What the policy can say. The config file, the pages and the REST API are all checked against these."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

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
from registry.policy.config.widening import (
    BY_ACCESS,
    BY_PARTS,
    WORDING,
    harmless,
    judged_by,
    when_changed,
    when_extended,
    when_off,
    when_on,
    when_raised,
    when_shortened,
)
from registry.policy.limits.budgets import Budgets, Money
from registry.policy.limits.loops import LoopRules
from registry.policy.quality.lint.names import Rule
from registry.policy.results.fixes import Expansion, FieldName, Filter, Pages
from registry.policy.results.paths import FieldPath
from registry.policy.text.jsontext import digest
from registry.policy.upstreams.credentials import NEW_ACCESS, NEW_ADDRESS, SIGNED_IN, CredentialKind, OAuthClient
from registry.policy.upstreams.instructions import MAX_CHARACTERS
from registry.policy.upstreams.openapi.auth import Auth
from registry.policy.upstreams.relays import Isolation, Relay

Effect = Literal["read", "write", "destructive"]
CallerField = Literal["identity", "id", "name", "email", "role"]
UpstreamKind = Literal["stdio", "url", "openapi", "catalog"]
Patterns = Annotated[tuple[Pattern, ...], OneOrMany]
Lines = Annotated[tuple[Text, ...], OneOrMany]
HeaderName = Annotated[str, matching(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", "A header's name has no spaces or colon.")]
VariableName = Annotated[str, matching(r"[^=\x00]+", "A variable's name has no '='.")]
Prefix = Annotated[str, matching(r"[A-Za-z0-9_-]{0,40}", "Use up to 40 letters, digits, '_' and '-'.")]
Reason = Annotated[Text, matching(r"(?s).*\S.*", "Give a reason.")]


def _as_instructions(value: object) -> bool | str:
    if isinstance(value, bool):
        return value
    if not isinstance(value, str) or len(value) > MAX_CHARACTERS:
        raise ValueError(f"Give true, false, or a text of up to {MAX_CHARACTERS:,} characters.")
    return {"true": True, "false": False, "": False}.get(value.strip().lower(), value)


Instructions = Annotated[bool | Text, BeforeValidator(_as_instructions)]
MAX_TIMEOUT = 3600
UPLOADED = "(uploaded)"
"""Stands in `openapi` for a document that has neither a URL nor a path."""

_DISCOVERED = OAuthClient()
_CAPACITY = harmless("It decides how long and how many, and not what is reached.")
_CAPTURE_OFF = when_off("Arguments and results of {key} are no longer logged.")
_CAPTURE_ON = when_on("Arguments and results of {key} are now logged, for people to read.")
_NO_LONGER_PRIVATE = when_off("Payloads of {key} are no longer kept to the person that each call acts for.")
_NOW_PRIVATE = when_on("Payloads of {key} are now kept to each person, so admins and the event feed cannot read them.")
_NO_LONGER_SECRET = when_shortened("{items} of {key} may no longer be cut out of its answers.")
_NOW_A_SETTING = when_extended("{items} of {key} counts as a setting, and is not cut out of its answers.")
_OTHER_CREDENTIAL = when_changed("Calls to {key} are made with another kind of credential ({now}).")
_LONGER_RESULTS = when_raised("Results of {key} may be longer than {was:,} tokens.")
_DECLARED = judged_by("tools.widenings:of_declared_effect")
_RELAYS = judged_by("resources.access:of_relays")
_ISOLATION = judged_by("resources.access:of_isolation")
_GATE = judged_by("tools.widenings:of_gate")
_INCLUDES = judged_by("teams.widenings:of_includes")
_COUNTS_AS_READ = judged_by("limits.widenings:of_effect")
_BUDGET = judged_by("limits.widenings:of_budgets")
_CEILING = judged_by("limits.widenings:of_list_ceiling")
_LOOPS = judged_by("limits.widenings:of_role_loops")


class UpstreamPolicy(Entry):
    """A server behind the gateway. Secrets appear only as `${NAME}`; their values are kept outside the policy."""

    if_added = _RELAYS
    if_removed = BY_ACCESS

    command: Annotated[tuple[Text, ...] | None, NEW_ADDRESS] = Field(None, min_length=1)
    env: Annotated[dict[VariableName, Text], NEW_ACCESS] = {}
    cwd: Annotated[Text | None, NEW_ADDRESS] = None
    url: Annotated[Text | None, NEW_ADDRESS] = None
    transport: Annotated[Literal["auto", "http", "sse"], AnyCase, harmless("It is the same server.")] = "auto"
    headers: Annotated[dict[HeaderName, Text], NEW_ACCESS] = {}
    secret_names: Annotated[Lines, _NO_LONGER_SECRET] = ()
    setting_names: Annotated[Lines, _NOW_A_SETTING] = ()
    openapi: Annotated[Text | None, NEW_ADDRESS] = None
    base_url: Annotated[Text | None, NEW_ADDRESS] = None
    auth: Annotated[Auth | None, NEW_ACCESS] = None
    credential: Annotated[CredentialKind, AnyCase, _OTHER_CREDENTIAL] = "shared"
    oauth: Annotated[OAuthClient | None, BY_PARTS] = None
    token_header: Annotated[HeaderName, NEW_ACCESS] = "Authorization"
    token_env: Annotated[VariableName | None, NEW_ACCESS] = None
    signed_caller: Annotated[bool, when_off("{key} is no longer told who calls it.")] = False
    catalog: Annotated[Text | None, NEW_ADDRESS] = None
    prefix: Annotated[Prefix | None, WORDING] = None
    timeout: Annotated[float, Number, Field(gt=0, le=MAX_TIMEOUT), _CAPACITY] = 30
    capture: Annotated[bool, _CAPTURE_OFF, _CAPTURE_ON] = True
    private_payloads: Annotated[bool, _NO_LONGER_PRIVATE, _NOW_PRIVATE] = False
    resources: Annotated[Patterns, AllOrNone, BY_ACCESS] = ()
    prompts: Annotated[Patterns, AllOrNone, BY_ACCESS] = ()
    instructions: Annotated[Instructions, WORDING] = True
    """True serves the upstream's own, as pinned; a text replaces them."""
    relay: Annotated[tuple[Annotated[Relay, AnyCase], ...], OneOrMany, _RELAYS] = ()
    isolated: Annotated[Isolation, _ISOLATION] = False
    max_isolated: Annotated[int, Number, Field(ge=1, le=1000), _CAPACITY] = 10
    idle_timeout: Annotated[float, Number, Field(gt=0, le=86_400), _CAPACITY] = 600

    # Set by `services.upstreams`, never by a person: see DERIVED_FIELDS.
    origin: Annotated[str, NEW_ADDRESS] = ""
    from_operator: Annotated[bool, harmless("It says who gave the address, which is judged itself.")] = False

    @model_validator(mode="before")
    @classmethod
    def _implies_its_credential(cls, fields: Any) -> Any:
        is_implied = isinstance(fields, dict) and fields.get("token_env") and not fields.get("credential")
        return fields | {"credential": "personal_token"} if is_implied else fields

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
        if self.token_env and not (self.command and self.credential == "personal_token"):
            raise ValueError("token_env goes with a command, and gives it each person's own token (personal_token).")
        needs_http = (self.credential != "shared" and not self.token_env) or self.signed_caller
        if needs_http and not (self.url or self.openapi):
            raise ValueError(
                "credential and signed_caller go with an upstream that is reached over HTTP. "
                "For a command, token_env names the variable that gets each person's token."
            )
        if self.oauth and self.credential not in ("client_credentials", *SIGNED_IN):
            raise ValueError("oauth goes with a credential of shared_oauth, personal_oauth or client_credentials.")
        self.oauth_client.check_for(self.credential, is_mcp=bool(self.url))
        return self

    @field_validator("relay")
    @classmethod
    def _in_one_order(cls, relay: tuple[Relay, ...]) -> tuple[Relay, ...]:
        return tuple(name for name in get_args(Relay) if name in relay)

    @property
    def kind(self) -> UpstreamKind:
        return "stdio" if self.command else "url" if self.url else "openapi" if self.openapi else "catalog"

    @property
    def approved_server(self) -> str:
        """The entry of the operator's list that its command was made from, if any."""
        return self.origin.partition(" ")[2] if self.command else ""

    @property
    def keeps_state(self) -> bool:
        """Something of a call to it outlasts the request, in the process that made the call."""
        return bool(self.isolated or self.relay)

    @property
    def is_personal(self) -> bool:
        return self.credential in ("personal_token", "personal_oauth")

    @property
    def is_connected(self) -> bool:
        """Its calls use a stored connection, which somebody must first make."""
        return self.is_personal or self.credential == "shared_oauth"

    @property
    def is_signed_in_to(self) -> bool:
        return self.credential in SIGNED_IN

    @property
    def needs_a_token(self) -> bool:
        """It has no credential of its own, even to list its tools with."""
        if self.token_env:
            return self.token_env not in self.env
        if not self.is_personal:
            return self.credential != "shared"
        if self.is_signed_in_to and not self.oauth_client.token_url:
            return not (self.auth or "authorization" in map(str.lower, self.headers))
        return not (self.headers or self.auth)

    @property
    def oauth_client(self) -> OAuthClient:
        return self.oauth or _DISCOVERED

    @property
    def home(self) -> str:
        """The origin that its calls go to."""
        return self.origin.partition(" ")[0]

    @property
    def binding(self) -> str:
        """A digest of all that decides where a token for it is sent."""
        client = self.oauth_client
        if self.token_env:
            return digest([self.origin, self.token_env])
        if self.credential in ("shared", "personal_token") or client.token_url:
            return digest([self.home, self.credential, self.oauth and [client.token_url, client.client_id]])
        return digest([self.home, self.credential, self.url, client.issuer, client.client_id, client.resource])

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
        return digest([*places, *filter(None, (self.oauth_client.token_url, self.oauth_client.issuer))])


DERIVED_FIELDS = ("origin", "from_operator")


class ParameterPolicy(Entry):
    description: Annotated[Text | None, WORDING] = None
    value: Annotated[JsonValue, judged_by("tools.widenings:of_parameter")] = None
    from_caller: Annotated[Annotated[CallerField, AnyCase] | None, judged_by("tools.widenings:of_parameter")] = None
    multi_segment: Annotated[
        bool, when_on("A path parameter of {key} may now hold slashes, and so reach other addresses of its API.")
    ] = False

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

    if_added = BY_ACCESS
    if_removed = BY_ACCESS

    hidden: Annotated[bool, BY_ACCESS] = False
    name: Annotated[ServedName | None, WORDING] = None
    title: Annotated[Text | None, WORDING] = None
    tags: Annotated[tuple[Tag, ...], OneOrMany, BY_ACCESS] = ()
    description: Annotated[Text | None, WORDING] = None
    use_when: Annotated[Text | None, WORDING] = None
    avoid_when: Annotated[Text | None, WORDING] = None
    confused_with: Annotated[tuple[ToolKey, ...], OneOrMany, WORDING] = ()
    caveats: Annotated[Lines, WORDING] = ()
    examples: Annotated[Lines, WORDING] = ()
    effect: Annotated[Annotated[Effect, AnyCase] | None, BY_ACCESS, _GATE, _COUNTS_AS_READ, _DECLARED] = None
    idempotent: Annotated[bool | None, WORDING] = None
    open_world: Annotated[bool | None, judged_by("limits.widenings:of_open_world")] = None
    permission: Annotated[Permission | None, BY_ACCESS] = None
    confirm: Annotated[Confirm | None, _GATE] = None
    dry_run: Annotated[DryRun | None, judged_by("tools.widenings:of_dry_run")] = None
    cost: Annotated[Money | None, judged_by("limits.widenings:of_cost")] = None
    budget: Annotated[Budgets | None, _BUDGET] = None
    polled: Annotated[bool | None, judged_by("limits.widenings:of_polled")] = None
    max_result_tokens: Annotated[Count | None, _LONGER_RESULTS] = None
    parameters: Annotated[dict[str, ParameterPolicy], BY_PARTS] = {}
    rows: Annotated[Text | None, judged_by("tools.widenings:of_rows")] = None
    pages: Annotated[Pages | None, BY_PARTS] = None
    expand: Annotated[tuple[Expansion, ...], Field(max_length=5), judged_by("tools.widenings:of_expansions")] = ()
    filters: Annotated[dict[FieldName, Filter], Field(max_length=30), judged_by("tools.widenings:of_filters")] = {}
    select: Annotated[
        tuple[FieldPath, ...], OneOrMany, Field(max_length=100), judged_by("tools.widenings:of_select")
    ] = ()
    narrow: Annotated[bool, harmless("It only picks among the rows and fields that the agent is given.")] = False
    viewer: Annotated[bool, when_on("Results of {key} now say whom the agent acts for.")] = False
    waive: Annotated[dict[Rule, Reason], harmless("Only lint reads it.")] = {}

    @field_validator("parameters")
    @classmethod
    def _in_one_order(cls, parameters: dict[str, ParameterPolicy]) -> dict[str, ParameterPolicy]:
        return {name: rule for name, rule in sorted(parameters.items()) if rule != ParameterPolicy()}


class RolePolicy(Entry):
    """A pattern with a '/' matches tools by key; any other matches permissions. `deny` wins."""

    if_added = BY_ACCESS
    if_removed = BY_ACCESS

    description: Annotated[Text | None, WORDING] = None
    includes: Annotated[tuple[Name, ...], OneOrMany, Field(max_length=50), BY_ACCESS, _INCLUDES] = ()
    """Roles whose `allow` and `deny` count as its own. The rules and gates that name them bind it too."""
    allow: Annotated[Patterns, BY_ACCESS] = ()
    deny: Annotated[Patterns, BY_ACCESS] = ()
    max_tools: Annotated[Count | None, _CEILING] = None
    max_tokens: Annotated[Count | None, _CEILING] = None
    discovery: Annotated[Literal["list", "search"], AnyCase, WORDING] = "list"
    pinned: Annotated[Patterns, WORDING] = ()
    """Tool keys that search mode lists all the same."""
    compact: Annotated[bool, WORDING] = False
    """Serves schemas without what tells a model nothing. Calls are checked as before."""
    budget: Annotated[Budgets | None, _BUDGET] = None
    loops: Annotated[LoopRules, _LOOPS] = LoopRules()
    require_run: Annotated[bool, when_off("Role {key} may now call tools outside a run.")] = False
    run_profile: Annotated[Name | None, _LOOPS, judged_by("limits.widenings:of_bound_profile")] = None
    run_tools: Annotated[bool, when_on("Role {key} gains the built-in tools for runs.")] = False
    scripts: Annotated[bool, when_on("Role {key} may now run its own scripts over the reads that it has.")] = False


class AgentPolicy(Entry):
    """Limits for the agent of this name, on top of its role's. Its key is live state, and is not here."""

    if_added = BY_PARTS
    if_removed = BY_PARTS

    budget: Annotated[Budgets | None, _BUDGET] = None


class ScenePolicy(Entry):
    """Patterns over tool keys, such as `tracker/list_*`."""

    if_added = judged_by("releases.widenings:of_new_name")
    if_removed = BY_ACCESS

    description: Annotated[Text | None, WORDING] = None
    tools: Annotated[Patterns, BY_ACCESS] = ()
    max_tools: Annotated[Count | None, _CEILING] = None
    max_tokens: Annotated[Count | None, _CEILING] = None
