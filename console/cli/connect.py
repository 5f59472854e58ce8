"""The bridge for clients that speak only stdio."""

import re
from contextlib import suppress
from urllib.parse import urlsplit, urlunsplit

import click

from console.cli.terminal import Failure, warn


@click.command()
@click.argument("url")
@click.option("--key", envvar="TOOLWEIR_KEY", show_envvar=True, help="The agent key. Other users can see an argument.")
@click.option("--header", "extra", multiple=True, metavar="'NAME: VALUE'", help="Sent with each request. Repeatable.")
def connect(url: str, key: str | None, extra: tuple[str, ...]) -> None:
    """Carry a client that speaks only stdio to the endpoint at URL."""
    url = _endpoint(url)
    headers = {"authorization": f"Bearer {key.strip().removeprefix('Bearer ')}"} if key and key.strip() else {}
    for header in extra:
        if not (found := re.fullmatch(r"\s*([\w-]+)\s*:(.*)", header, re.ASCII)):
            raise click.BadParameter("Write it as 'Name: value'.", param_hint="--header")
        headers[found[1].lower()] = found[2].strip()
    if "authorization" not in headers:
        raise Failure("Set TOOLWEIR_KEY to an agent key, or give --key. `toolweir key create` makes one.", 2)
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise Failure("A key or a header is one line of plain ASCII. Check what was pasted.", 2)

    import asyncio

    from console.bridge.stdio import run_bridge

    with suppress(KeyboardInterrupt):
        asyncio.run(run_bridge(url, headers, warn))


def _endpoint(url: str) -> str:
    """The console's address stands for its endpoint."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return urlunsplit(parts._replace(path=parts.path.rstrip("/") or "/mcp"))
    raise click.BadParameter("Give an address without a login, such as https://example.com/mcp.", param_hint="URL")
