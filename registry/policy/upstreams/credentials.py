"""Whose credential an upstream is called with, as the policy states it."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from registry.policy.config.fields import Entry, Text, matching
from registry.policy.config.widening import when_changed

CredentialKind = Literal["shared", "shared_oauth", "client_credentials", "personal_token", "personal_oauth"]
SIGNED_IN = ("shared_oauth", "personal_oauth")
"""The kinds for which a person signs in to the upstream, in a browser."""
CALLER_HEADER = "x-toolweir-caller"
Address = Annotated[
    str, matching(r"https?://[^\s@#$]{1,2000}", "Give a whole http or https address, with no login in it.")
]
NEW_ADDRESS = when_changed("Calls to {key} go to a different address.")
NEW_ACCESS = when_changed("Calls to {key} are made with different credentials or settings ({field}).")


class OAuthClient(Entry):
    """Toolweir as a client of the upstream's authorisation server. What is left out is discovered."""

    token_url: Annotated[Address | None, NEW_ADDRESS] = None
    authorize_url: Annotated[Address | None, NEW_ACCESS] = None
    client_id: Annotated[Text | None, NEW_ACCESS] = None
    client_secret: Annotated[Text | None, NEW_ACCESS] = None
    scope: Annotated[Text | None, NEW_ACCESS] = None
    resource: Annotated[Address | None, NEW_ACCESS] = None
    issuer: Annotated[Address | None, NEW_ADDRESS] = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.authorize_url and not self.token_url:
            raise ValueError("Give token_url with authorize_url, or leave both out to have them discovered.")
        if (self.token_url or self.client_secret) and not self.client_id:
            raise ValueError("Give the client_id that goes with token_url or client_secret.")
        return self

    def check_for(self, credential: CredentialKind, *, is_mcp: bool) -> None:
        """Raises ValueError unless it is enough to get that kind of credential."""
        is_located = self.token_url or self.issuer
        if credential == "client_credentials" and not (is_located and self.client_id):
            raise ValueError("For client_credentials, give oauth a client_id, and a token_url or an issuer.")
        if credential in SIGNED_IN and self.token_url and not self.authorize_url:
            raise ValueError("For signing in, give oauth an authorize_url beside its token_url.")
        if credential in SIGNED_IN and not (is_located or is_mcp):
            raise ValueError("An HTTP API does not say where to sign in. Give oauth an issuer, or its two URLs.")
