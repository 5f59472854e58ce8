"""What every kind of upstream looks like from outside."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from registry.policy.http import Challenge
from registry.policy.text.jsontext import Json

OnProgress = Callable[[Json], Awaitable[None]]
"""Takes a progress notification's `progress`, `total` and `message`."""
OnNotice = Callable[[str, Json], None]
"""Takes the method and params of a notification about resources, prompts or an elicitation."""


@dataclass(frozen=True)
class CallerHeaders:
    """Headers that say who calls. They are renewed in place, so a connection outlives any one token."""

    holder: str
    headers: dict[str, str] = field(compare=False, repr=False)
    renew: Callable[[Mapping[str, str]], Awaitable[None]] | None = field(default=None, compare=False, repr=False)
    """Takes the headers that got a 401, and puts a newer token into `headers` if there can be one."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(value.rpartition(" ")[2] for value in self.headers.values())


@dataclass(frozen=True)
class Target:
    """Where an upstream is and how to reach it, secrets filled in. Equal targets share one connection."""

    name: str
    kind: Literal["stdio", "url", "openapi", "catalog"]
    timeout: float = 30
    command: tuple[str, ...] = field(default=(), repr=False)
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    transport: Literal["auto", "http", "sse"] = "auto"
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    catalog: str = ""
    document: str = ""
    """The path of an HTTP API's document. One that is fetched has a `url` in its place."""
    base_url: str = field(default="", repr=False)
    auth: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    origin: str = ""
    """Where an HTTP API's credentials may be sent."""
    relay: frozenset[str] = frozenset()
    max_isolated: int = 0
    """How many agents may have a connection of their own at once. 0 when all share one."""
    idle_timeout: float = 0
    owner: str = ""
    """Whose own connection this is."""
    conversation: str = ""
    """Which of its owner's, where each has a connection."""
    caller_headers: CallerHeaders | None = None
    needs_caller_headers: bool = False
    """It has no shared credential, so nothing is connected until somebody calls."""
    client_secret: str = field(default="", repr=False)
    from_operator: bool = False
    """Entered in the operator's file or command line, so that private addresses need no allowlist."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values that must appear in no error or log."""

    def __hash__(self) -> int:
        """Each call looks its connection up. These few tell nearly all targets apart."""
        return hash((self.name, self.owner, self.conversation, self.caller_headers))

    @property
    def all_secrets(self) -> tuple[str, ...]:
        """With those of its caller headers, as they stand now."""
        return (*self.secrets, *self.caller_headers.secrets) if self.caller_headers else self.secrets


class Connection(Protocol):
    async def list_tools(self) -> list[Any]:
        """Every page of `tools/list`, each entry as it was sent, malformed ones included."""

    async def call_tool(
        self, name: str, arguments: Json, *, is_read: bool, on_progress: OnProgress | None, route: Json | None = None
    ) -> Json:
        """The result as it was sent. Cancelling this, or passing the timeout, cancels the upstream's request.

        `route` is the tool's pinned request, which only an HTTP API has.
        """

    async def aclose(self) -> None: ...


class UpstreamError(Exception):
    """The message names the upstream and the cause, holds no secret, and is fit for an agent to read.

    `detail` is for admins only: a child's last stderr lines, an address, what to change.
    """

    def __init__(self, message: str, *, detail: str = "", challenge: Challenge | None = None) -> None:
        super().__init__(message)
        self.detail = detail
        self.challenge = challenge


class Unavailable(UpstreamError):
    """The request was certainly not carried out."""


class UnfitArguments(Unavailable):
    """The arguments fit the schema, but cannot be put into a request."""


class Interrupted(UpstreamError):
    """The request may have been carried out, and no usable answer came."""


class TimedOut(UpstreamError):
    """The request was sent, and cancelled when the timeout passed."""


class Rejected(UpstreamError):
    """The upstream answered with a JSON-RPC error."""

    def __init__(self, message: str, *, code: int, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data
