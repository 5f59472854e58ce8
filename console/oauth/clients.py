"""What a client says about itself, by registering or in a metadata document, cut down to what we offer.

Clients describe themselves once for every server, so what we lack is left out, and does not refuse the whole.
"""

import re
from urllib.parse import urlsplit

from django.core.cache import cache
from django.core.exceptions import ValidationError
from oauth2_provider.cimd import CIMDError
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.validators import AllowedURIValidator

from registry.encryption import token_hash
from registry.outside.oauth.exchange import ask
from registry.policy.text.jsontext import Json, storable
from registry.upstreams.faults import Fault

GRANT_TYPES = ("authorization_code", "refresh_token")
_METHOD = "token_endpoint_auth_method"


class NoRedirect(ValueError):
    def __init__(self) -> None:
        schemes = ", ".join(oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES)
        super().__init__(f"None of its redirect_uris can be used. Give a whole address with one of: {schemes}.")


def as_offered(metadata: Json, methods: tuple[str, ...]) -> Json:
    """`methods` are the ways of authenticating that this kind of client may use."""
    said = {name: value for name, value in metadata.items() if value not in (None, "")}
    said["client_name"] = storable(str(said.get("client_name", "")), 200)
    if isinstance(grants := said.get("grant_types"), list):
        said["grant_types"] = [it for it in grants if it in GRANT_TYPES]
    if isinstance(also := said.get(f"{_METHOD}s_supported"), list) and said.get(_METHOD) not in methods:
        said[_METHOD] = next((it for it in methods if it in also), said.get(_METHOD))
    if isinstance(uris := said.get("redirect_uris"), list) and uris:
        said["redirect_uris"] = list(filter(_is_usable, uris))
        if not said["redirect_uris"]:
            raise NoRedirect
    return said


def _is_usable(uri: object) -> bool:
    """The toolkit keeps them in one text, so a space would make two of one."""
    if not (isinstance(uri, str) and re.fullmatch(r"[!-~]+", uri)):
        return False
    try:
        schemes = oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES
        AllowedURIValidator(schemes, name="redirect uri", allow_path=True, allow_query=True)(uri)
    except (ValidationError, ValueError):
        return False
    return True


class MetadataFetcher:
    """In place of the toolkit's own, so that the outbound rules, proxies and certificates are those of upstreams."""

    def fetch(self, client_id: str) -> tuple[Json, int]:
        try:
            return _document_at(client_id)
        except (Fault, ValueError) as error:
            problem = f"The host of its metadata document {error}." if isinstance(error, Fault) else str(error)
            cache.set(_key(client_id), problem, oauth2_settings.CIMD_FAILURE_BACKOFF_SECONDS)
            raise CIMDError(f"{problem} {getattr(error, 'detail', '')}") from None


def problem_with_document(client_id: str) -> str:
    """The toolkit says only that the client is unknown."""
    return str(cache.get(_key(client_id), ""))


def _key(client_id: str) -> str:
    return f"client-document:{token_hash(client_id)}"


def _document_at(url: str) -> tuple[Json, int]:
    parts = urlsplit(url)
    if not parts.path or "@" in parts.netloc or "#" in url or {".", ".."} & {*parts.path.split("/")}:
        raise ValueError("Its id must be an https address with a plain path, and no login or fragment.")
    answer = ask(url, from_operator=False, seconds=oauth2_settings.CIMD_FETCH_TIMEOUT_SECONDS)
    is_json = re.match(r"application/([\w.-]+\+)?json\b", answer.headers.get("content-type", "").lower())
    if answer.status != 200 or not (is_json and answer.body):
        raise Fault(f"answered HTTP {answer.status}, and not with the document as JSON")
    if answer.text("client_id") != url:
        raise ValueError("Its metadata document is that of another client.")
    document = as_offered(answer.body, ("none",))
    if document.get(_METHOD, "none") != "none":
        raise ValueError(f"Its metadata document must allow the {_METHOD} none.")
    caching = answer.headers.get("cache-control", "").lower()
    least, most = oauth2_settings.CIMD_METADATA_MIN_AGE_SECONDS, oauth2_settings.CIMD_METADATA_MAX_AGE_SECONDS
    stated = re.search(r"max-age=(\d{1,9})", caching)
    seconds = least if "no-" in caching else int(stated[1]) if stated else most
    return document, max(least, min(seconds, most))
