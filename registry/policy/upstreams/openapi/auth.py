"""The credentials of an HTTP API, as the policy states them."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import model_validator

from registry.policy.config.fields import Entry, Text, matching
from registry.policy.config.widening import IN_WHOLE

SECRETS = ("bearer", "password", "api_key")
KEY_LOCATIONS = ("header", "query", "cookie")
KeyName = Annotated[str, matching(r"[A-Za-z0-9!#%&'*+.^_`|~-]{1,200}", "Give only the name, such as X-API-Key.")]
NO_PLACE = "The document does not say where an API key goes. Name its header, query parameter or cookie."


def lacks_a_place(auth: Mapping[str, str], routes: Iterable[Mapping[str, Any]]) -> bool:
    """It has an API key that neither the admin nor the document has placed, so that no call could be made."""
    return "api_key" in auth and not auth.keys() & KEY_LOCATIONS and not any("api_key" in route for route in routes)


class Auth(Entry):
    """An API key goes where the document says, unless `header`, `query` or `cookie` names its place."""

    bearer: Annotated[Text | None, IN_WHOLE] = None
    username: Annotated[Text | None, IN_WHOLE] = None
    password: Annotated[Text | None, IN_WHOLE] = None
    api_key: Annotated[Text | None, IN_WHOLE] = None
    header: Annotated[KeyName | None, IN_WHOLE] = None
    query: Annotated[KeyName | None, IN_WHOLE] = None
    cookie: Annotated[KeyName | None, IN_WHOLE] = None

    @model_validator(mode="after")
    def _is_one_way(self) -> Self:
        places = sum(bool(getattr(self, location)) for location in KEY_LOCATIONS)
        if self.bearer and (self.username or self.password):
            raise ValueError("Give bearer, or username and password, not both: each is sent as Authorization.")
        if places > bool(self.api_key):
            raise ValueError("Give api_key with at most one of header, query and cookie, which name its place.")
        return self

    @property
    def given(self) -> dict[str, str]:
        return {name: text for name, text in self if text}
