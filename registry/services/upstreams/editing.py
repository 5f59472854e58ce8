"""Adding, editing and removing upstreams in the draft, and keeping their secrets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from registry.encryption import encrypt
from registry.models import Upstream, UpstreamSecret
from registry.policy.config.entries import DERIVED_FIELDS, UpstreamPolicy
from registry.policy.config.sections import InvalidEntry, check_key, clean
from registry.policy.config.snapshot import Address
from registry.policy.errors import Forbidden, Invalid
from registry.policy.text.jsontext import Json, dumps
from registry.policy.upstreams.credentials import OAuthClient
from registry.policy.upstreams.secrecy import values_of
from registry.policy.upstreams.variables import REFERENCE, conceal, expand, is_among, origin_of, referenced
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.access import Actor
from registry.services.audit import record
from registry.services.releases.draft import change_entries
from registry.services.releases.entries import merged_with_draft, remove_entries, write_entries
from registry.services.releases.state import announce_live_change, tools_lock
from registry.services.teams.ownership import require_upstream_admin
from registry.services.upstreams.api_origins import api_origins
from registry.services.upstreams.offers import reconcile
from registry.services.upstreams.targets import target_of
from registry.upstreams.net.egress import check_url
from registry.upstreams.protocol import Target


@dataclass(frozen=True)
class PreparedUpstream:
    """An upstream that has been checked and not yet stored, so that it can be reached before any lock is taken."""

    name: str
    policy: UpstreamPolicy
    values: dict[str, str]

    @property
    def text(self) -> str:
        return dumps(self.policy.model_dump(mode="json", exclude_defaults=True))

    @property
    def target(self) -> Target:
        return target_of(self.name, self.policy, {(self.name, self.policy.origin): self.values})

    def patient_target(self, seconds: float) -> Target:
        return replace(target := self.target, timeout=max(seconds, target.timeout))


def save_upstream(
    *,
    actor: Actor,
    name: str,
    body: Json,
    base: Json | None = None,
    create: bool = False,
    uploaded: bool = False,
    environment: Mapping[str, str] | None = None,
) -> UpstreamPolicy:
    """Add or replace an upstream. Sync it afterwards. `base` is as in `draft.save_entry`.

    The catalog or document of one that is `uploaded` is a label, and is never opened as a file.
    """
    require_upstream_admin(actor, name)
    with tools_lock():
        draft = draft_snapshot()
        if create:
            require_unused(name)
        else:
            draft.require("upstreams", name)
        if base is not None:
            body = merged_with_draft(draft, "upstreams", name, body=_written(body), base=_written(base))
        prepared = prepare_upstream(actor=actor, name=name, body=body, environment=environment, uploaded=uploaded)
        if uploaded:
            prepared = replace(prepared, policy=prepared.policy.model_copy(update={"from_operator": False}))
        store_upstream(actor=actor, prepared=prepared)
        reconcile([name])
    return prepared.policy


def require_unused(name: str) -> None:
    if name in draft_snapshot().upstreams:
        raise Invalid(fields={"name": f"There is already an upstream {name!r}. Edit it, or pick another name."})


def remove_upstream(*, actor: Actor, name: str, reviewed: str | None = None) -> None:
    """Its tools and their overrides go too. Its secrets go when that is published."""
    require_upstream_admin(actor, name)
    with tools_lock():
        draft = draft_snapshot()
        draft.require("upstreams", name)
        remove_entries(actor, draft.belonging_to([name]), reviewed=reviewed)
        reconcile([name])


def classify_tools(*, actor: Actor, effects: Mapping[str, str]) -> int:
    """Set the effects of those that are still unclassified, and say how many.

    One that a colleague or the upstream has classed since the person chose stays as it is.
    """
    with tools_lock():
        tools = draft_snapshot().tools
        keys = [key for key in effects if key in tools and tools[key].is_unclassified]
        change_entries(actor=actor, section="tools", keys=keys, change=lambda key, _: {"effect": effects[key]})
    return len(keys)


def prepare_upstream(
    *,
    actor: Actor,
    name: str,
    body: Json,
    environment: Mapping[str, str] | None = None,
    uploaded: bool = False,
    approved: str = "",
) -> PreparedUpstream:
    """`${NAME}` is read from `environment`, which only the operator has, or else keeps its stored value.

    `approved` is the origin of a command that was made from the operator's list.
    """
    check_key("upstreams", name)
    was = draft_snapshot().upstreams.get(name)
    policy, given = conceal(name, UpstreamPolicy.model_validate(_written(body)))
    # A literal is concealed under the name that its field already has, so the stored values count too.
    is_same_process = _process(policy) == _process(was)
    if not (actor.is_operator or approved) and (not is_same_process or (policy.command and (given or environment))):
        raise Forbidden(
            "A command, its folder and its environment can be set only on the server: "
            "use `toolweir upstream add` or `toolweir apply`."
        )
    names_a_file = bool(policy.openapi) and not (policy.document_url or uploaded)
    if names_a_file and not actor.is_operator and not (was and was.openapi == policy.openapi):
        raise InvalidEntry([(("openapi",), "Give a URL that starts with http:// or https://, or upload the document.")])
    given = {it: environment[it] for _, it in referenced(policy) if environment and it in environment} | given

    secrets = upstream_secrets()
    origin = approved or (was.origin if was and policy.command and is_same_process else policy.kind)
    if policy.url or policy.openapi:
        known = secrets.get((name, was.origin), {}) | given if was else given
        _require_values(policy.model_copy(update={"headers": {}, "auth": None, "oauth": None}), known, actor)
        if policy.url:
            origin = origin_of(expand(policy.url, known))
        else:
            origin = api_origins(policy, known, was, may_read_file=names_a_file and actor.is_operator)
    policy = policy.model_copy(update={"origin": origin})
    values = secrets.get((name, origin), {}) | given
    if was and was.origin != origin and not actor.is_operator:
        # Credentials never follow an upstream to another origin.
        kept = {header: text for header, text in policy.headers.items() if {*REFERENCE.findall(text)} <= {*values}}
        policy = policy.model_copy(update={"headers": kept})
    _require_values(policy, values, actor)
    if not actor.is_operator:
        _require_fresh_secret(policy, was, given)

    from_operator = was.from_operator if was and was.address == policy.address else actor.is_operator
    values = {variable: values[variable] for _, variable in referenced(policy)}
    _check_classed_names(name, policy, was, values)
    prepared = PreparedUpstream(name, policy.model_copy(update={"from_operator": from_operator}), values)
    _check_target(prepared.target, policy.oauth_client)
    return prepared


def store_upstream(*, actor: Actor, prepared: PreparedUpstream) -> None:
    """Call under `policy_lock`. A new secret for the same origin takes effect at once: it is in no release."""
    name, origin = prepared.name, prepared.policy.origin
    write_entries(actor, _returning(name, prepared.policy) | {("upstreams", name): prepared.text})
    upstream, _ = Upstream.objects.get_or_create(name=name)
    stored = upstream_secrets().get((name, origin), {})
    if changed := sorted(variable for variable, value in prepared.values.items() if stored.get(variable) != value):
        UpstreamSecret.objects.update_or_create(
            upstream=upstream, origin=origin, defaults={"ciphertext": encrypt(stored | prepared.values)}
        )
        record(actor, "upstream.secrets_set", name, names=changed)
        announce_live_change()


def _returning(name: str, policy: UpstreamPolicy) -> dict[Address, str]:
    """A live upstream that was taken out of the draft comes back with its pins and overrides, gates among them."""
    live = live_snapshot()
    was = None if name in draft_snapshot().upstreams else live.upstreams.get(name)
    if was and (was.address == policy.address or (was.is_uploaded and policy.is_uploaded)):
        return {address: live.entries[address] for address in live.belonging_to([name])}
    return {}


def _written(body: Json) -> Json:
    return {name: value for name, value in clean("upstreams", body).items() if name not in DERIVED_FIELDS}


def _process(upstream: UpstreamPolicy | None) -> object:
    return (upstream.command, upstream.cwd, upstream.env, upstream.token_env) if upstream and upstream.command else None


def _require_values(policy: UpstreamPolicy, values: Mapping[str, str], actor: Actor) -> None:
    fix = "Set it in the environment." if actor.is_operator else "Enter the value itself; it is stored encrypted."
    if missing := [(field, variable) for field, variable in referenced(policy) if variable not in values]:
        raise InvalidEntry([(tuple(field.split(".", 1)), f"${{{it}}} is not set. {fix}") for field, it in missing])


def _require_fresh_secret(policy: UpstreamPolicy, was: UpstreamPolicy | None, given: Mapping[str, str]) -> None:
    """Otherwise a stored secret could be read by pointing `token_url`, or discovery, at one's own server."""

    def destination(it: UpstreamPolicy) -> tuple[str | None, ...]:
        client = it.oauth_client
        return client.token_url or client.issuer or it.binding, client.client_secret

    if {*REFERENCE.findall(policy.oauth_client.client_secret or "")} <= {*given}:
        return
    if not was or destination(policy) != destination(was):
        problem = "Tokens may now come from another server. Enter the client secret again."
        raise InvalidEntry([(("oauth", "client_secret"), problem)])


def _check_classed_names(
    name: str, policy: UpstreamPolicy, was: UpstreamPolicy | None, values: Mapping[str, str]
) -> None:
    """A mistyped name would leave a secret in answers. One that was right once may outlive its header."""
    known = tuple(dict.fromkeys(value.name for value in values_of(name, policy, values)))
    for field in ("secret_names", "setting_names"):
        for it in getattr(policy, field):
            if field == "secret_names" and is_among(it, policy.setting_names):
                raise InvalidEntry([((field,), f"{it} is in setting_names too. Keep it in one.")])
            if not is_among(it, (*known, *getattr(was, field, ()))):
                there = f"It has {', '.join(known)}." if known else "It has none."
                problem = f"{name} has no stored header, variable, query parameter or flag of that name. {there}"
                raise InvalidEntry([((field,), problem)])


def _check_target(target: Target, client: OAuthClient) -> None:
    for header, value in target.headers:
        if not re.fullmatch(r"[\t\x20-\x7e]*", value):
            raise InvalidEntry(
                [(("headers", header), "A header's value is one line of plain ASCII. Check for a break.")]
            )
    for name, value in target.auth:
        if name in ("bearer", "api_key") and not re.fullmatch(r"[\x20-\x7e]+", value.strip()):
            raise InvalidEntry([(("auth", name), "A token or key is one line of plain ASCII, and is not empty.")])
    paths = (target.cwd or "", target.catalog, target.document)
    if any("\0" in text for text in (*target.command, *dict(target.env).values(), *paths)):
        raise Invalid("A command, a path or an environment value holds a NUL character. Remove it.")
    own = "openapi" if target.kind == "openapi" else "url"
    urls = {own: target.url, "base_url": target.base_url, "oauth.token_url": client.token_url}
    for field, url in (urls | {"oauth.issuer": client.issuer}).items():
        try:
            if url:
                check_url(url, from_operator=target.from_operator)
        except Invalid as error:
            raise InvalidEntry([(tuple(field.split(".")), error.fields.get("url") or str(error))]) from None
