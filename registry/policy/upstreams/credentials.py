"""Whose credential an upstream is called with, as the policy states it."""

from typing import Annotated, Literal

from registry.policy.config.fields import Entry, Text, matching
from registry.policy.config.widening import when_changed

CredentialKind = Literal["shared", "client_credentials", "personal_token", "personal_oauth"]
CALLER_HEADER = "x-toolweir-caller"
Address = Annotated[
    str, matching(r"https?://[^\s@#$]{1,2000}", "Give a whole http or https address, with no login in it.")
]
NEW_ADDRESS = when_changed("Calls to {key} go to a different address.")
NEW_ACCESS = when_changed("Calls to {key} are made with different credentials or settings ({field}).")


class OAuthClient(Entry):
    """Toolweir as a client of the upstream's authorisation server."""

    token_url: Annotated[Address, NEW_ADDRESS]
    authorize_url: Annotated[Address | None, NEW_ACCESS] = None
    client_id: Annotated[Text, NEW_ACCESS]
    client_secret: Annotated[Text | None, NEW_ACCESS] = None
    scope: Annotated[Text | None, NEW_ACCESS] = None
    resource: Annotated[Address | None, NEW_ACCESS] = None
