"""Which origins an HTTP API's secrets are bound to."""

from collections.abc import Mapping
from pathlib import Path

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.errors import Invalid
from registry.policy.upstreams.openapi.document import is_whole
from registry.policy.upstreams.variables import expand, origin_of
from registry.upstreams.http_api.document import read_document_file

UNBOUND = "openapi"


def api_origins(
    policy: UpstreamPolicy, values: Mapping[str, str], was: UpstreamPolicy | None, *, may_read_file: bool
) -> str:
    """The origin that gets the credentials, then the document's if it is another: its URL may hold secrets too."""
    urls = {"base_url": policy.base_url, "openapi": policy.document_url}
    origins = [_origin(field, expand(url, values)) for field, url in urls.items() if url]
    if origins or not (policy.auth or policy.headers):
        return " ".join(dict.fromkeys(origins)) or UNBOUND
    if may_read_file:
        try:
            server = read_document_file(Path(policy.openapi or "")).server()
        except Invalid as error:
            raise Invalid(fields={"openapi": str(error)}) from None
        if is_whole(server):
            return _origin("base_url", server)
    elif was and was.origin != UNBOUND and (was.openapi, was.base_url) == (policy.openapi, None):
        return was.origin
    raise Invalid(fields={"base_url": "Give the API's address: credentials are sent only to one that is known."})


def _origin(field: str, url: str) -> str:
    try:
        return origin_of(url.strip())
    except Invalid:
        raise Invalid(fields={field: "Give a whole http or https address, such as https://example.com/v1."}) from None
