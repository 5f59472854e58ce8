"""Getting an HTTP API's document, from its URL or from the operator's file."""

import asyncio
from dataclasses import replace
from pathlib import Path

from yarl import URL

from registry.policy.errors import Invalid
from registry.policy.upstreams.openapi.document import MAX_DOCUMENT_BYTES, Document, read_document
from registry.policy.upstreams.variables import origin_of
from registry.upstreams.faults import Fault
from registry.upstreams.http_api.credentials import Credentials, credentials_of
from registry.upstreams.protocol import Target

_ACCEPT = {"accept": "application/json, application/yaml;q=0.9, */*;q=0.8"}
_WANTS_CREDENTIALS = (401, 403)


def read_document_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            return read_document(file.read(MAX_DOCUMENT_BYTES + 1))
    except OSError as error:
        raise Invalid(f"The document {path} cannot be read: {error.strerror}. Check the path.") from None


async def load_document(target: Target) -> Document:
    if not target.url:
        if not target.from_operator:
            raise Invalid("It was uploaded, so there is nothing to read again. Upload the new version.")
        return await asyncio.to_thread(read_document_file, Path(target.document))
    # With no base_url, the document's host may be a stranger to the API: it gets credentials only by asking.
    credentials = credentials_of(target, None, needs_key=False) if is_home(target, target.url) else Credentials()
    status, data = await _get(target, credentials if target.base_url else Credentials())
    if status in _WANTS_CREDENTIALS and credentials.places and not target.base_url:
        status, data = await _get(target, credentials)
    if status != 200:
        advice = "Check the credentials." if status in _WANTS_CREDENTIALS else "Check the document's URL."
        raise Fault(f"answered HTTP {status} when asked for its document", detail=advice)
    return await asyncio.to_thread(read_document, data)


def is_home(target: Target, url: str) -> bool:
    """Whether the target's credentials may go there."""
    return origin_of(url) == target.origin


async def _get(target: Target, credentials: Credentials) -> tuple[int, bytes]:
    from registry.upstreams.net.http import read_chunk  # aiohttp is slow to load.
    from registry.upstreams.net.web import WebClient

    client = WebClient(replace(target, headers=()))
    try:
        query = "&".join(filter(None, [client.url.raw_query_string, *credentials.query]))
        url = URL(f"{client.url.with_query(None)}{'?' * bool(query)}{query}", encoded=True)
        secret = credentials.headers | ({"cookie": "; ".join(credentials.cookies)} if credentials.cookies else {})
        async with await client.request("GET", url, _ACCEPT, credentials=secret) as response:
            data = bytearray()
            while len(data) <= MAX_DOCUMENT_BYTES and (chunk := await read_chunk(response)):
                data += chunk
            return response.status, bytes(data)
    finally:
        await client.aclose()
