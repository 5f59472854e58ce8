"""Joins an upstream's entry with its secrets, into what the adapters connect to."""

from dataclasses import replace

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.upstreams.openapi.auth import SECRETS
from registry.policy.upstreams.secrecy import secrets_in
from registry.policy.upstreams.variables import expand, referenced
from registry.selectors.upstreams.status import Secrets
from registry.upstreams.http_api.credentials import basic_token
from registry.upstreams.protocol import CallerHeaders, Target, Unavailable


def target_of(name: str, upstream: UpstreamPolicy, secrets: Secrets) -> Target:
    values = secrets.get((name, upstream.origin), {})
    references = list(referenced(upstream))
    if missing := sorted({variable for _, variable in references if variable not in values}):
        raise Unavailable(
            f"The upstream {name} has no stored credentials. An admin must enter them again.",
            detail=f"No value for {', '.join(missing)}: the address or the encryption key has changed.",
        )
    hidden = secrets_in(name, upstream, values)
    auth = {it: expand(text, values) for it, text in (upstream.auth.given if upstream.auth else {}).items()}
    hidden |= {auth[it] for it in SECRETS if auth.get(it)}
    hidden |= {auth[it].strip().removeprefix("Bearer ") for it in SECRETS if auth.get(it, "").strip()}
    if "password" in auth:
        hidden.add(basic_token(auth.get("username", ""), auth["password"]))
    client_secret = expand((upstream.oauth and upstream.oauth.client_secret) or "", values)
    hidden |= {client_secret} - {""}
    return Target(
        name=name,
        kind=upstream.kind,
        timeout=upstream.timeout,
        command=tuple(expand(word, values) for word in upstream.command or ()),
        env=tuple((variable, expand(text, values)) for variable, text in upstream.env.items()),
        cwd=upstream.cwd,
        url=expand(upstream.url or upstream.document_url or "", values),
        transport=upstream.transport,
        headers=tuple((header, expand(text, values)) for header, text in upstream.headers.items()),
        catalog=upstream.catalog or "",
        document="" if upstream.document_url else upstream.openapi or "",
        base_url=expand(upstream.base_url or "", values).strip(),
        auth=tuple(auth.items()),
        origin=upstream.home,
        needs_caller_headers=upstream.needs_a_token,
        client_secret=client_secret,
        relay=frozenset(upstream.relay),
        max_isolated=upstream.max_isolated if upstream.isolated else 0,
        idle_timeout=upstream.idle_timeout if upstream.isolated else 0,
        from_operator=upstream.from_operator,
        secrets=tuple(sorted(hidden, key=lambda value: (-len(value), value))),
    )


def with_caller_headers(target: Target, upstream: UpstreamPolicy, caller_headers: CallerHeaders) -> Target:
    """Where caller headers hold the credential, the shared one is left out: no call must fall back on it."""
    if upstream.credential == "shared":
        return replace(target, caller_headers=caller_headers)
    if variable := upstream.token_env:  # A child keeps its environment, so another token makes another target.
        token = caller_headers.headers.get(upstream.token_header.lower(), "").removeprefix("Bearer ")
        env = tuple((dict(target.env) | {variable: token}).items())
        return replace(
            target, caller_headers=caller_headers, env=env, secrets=(*filter(None, [token]), *target.secrets)
        )
    replaced = {"authorization", "cookie", upstream.token_header.lower()}
    headers = tuple((name, value) for name, value in target.headers if name.lower() not in replaced)
    return replace(target, caller_headers=caller_headers, headers=headers, auth=())
