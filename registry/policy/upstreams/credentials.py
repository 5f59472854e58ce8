"""Whose credential an upstream is called with, as the policy states it."""

from typing import Annotated, Literal

from registry.policy.config.fields import Entry, Text, matching

CredentialKind = Literal["shared", "client_credentials", "personal_token", "personal_oauth"]
CALLER_HEADER = "x-toolweir-caller"
Address = Annotated[
    str, matching(r"https?://[^\s@#$]{1,2000}", "Give a whole http or https address, with no login in it.")
]


class OAuthClient(Entry):
    """Toolweir as a client of the upstream's authorisation server."""

    token_url: Address
    authorize_url: Address | None = None
    client_id: Text
    client_secret: Text | None = None
    scope: Text | None = None
    resource: Address | None = None
