"""Puts a chain of agents under one Toolweir run.

async with start_run("report", limits={"calls": 50}) as run, run.child("analyst") as analyst:
    ...  # Give analyst.mcp to your framework.
"""

import inspect
import logging
import os
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol, TypedDict, TypeVar

import anyio
import httpx2

__all__ = [
    "Escalation",
    "Fallback",
    "Halted",
    "Limits",
    "Rejected",
    "RequestFailed",
    "Run",
    "Stopped",
    "ToolweirError",
    "start_run",
]

logger = logging.getLogger(__name__)
Json = dict[str, Any]
Money = Decimal | float | str

_WAIT_SECONDS = 30
_FINISH_SECONDS = 20
_RETRY_PAUSES = (0.5, 2.0, 8.0)
_PASSING_FAULTS = {429, 502, 503, 504}


class Limits(TypedDict, total=False):
    calls: int
    reads: int
    writes: int
    external_calls: int
    result_tokens: int
    model_tokens: int
    cost: Money
    seconds: int
    depth: int
    forks: int
    handoffs: int
    clarifications: int


class McpSettings(TypedDict):
    url: str
    headers: dict[str, str]


class ToolResult(Protocol):
    """`CallToolResult`, of either major version of the MCP SDK."""

    meta: Any
    content: Any


Result = TypeVar("Result", bound=ToolResult)


class ToolweirError(Exception):
    """Whatever this package raises."""


class RequestFailed(ToolweirError):
    """Toolweir refused the request or could not be reached. `status` is None when nothing answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Halted(ToolweirError):
    """The step may not go ahead. It is raised, not returned, so that no limit is ignored by mistake."""


class Rejected(Halted):
    """Mend what the message names, and try again. The run goes on."""


class Stopped(Halted):
    """Finish now."""


class Fallback(Halted):
    """Go on with `value` instead."""

    def __init__(self, message: str, value: Any = None) -> None:
        super().__init__(message)
        self.value = value


@dataclass(frozen=True)
class Escalation:
    """A question that waits for a person."""

    id: int
    url: str
    reason: str


def _log_escalation(escalation: Escalation) -> None:
    logger.warning("%s", escalation.reason)


@dataclass
class _Connection:
    """What the runs of one tree share."""

    http: httpx2.AsyncClient
    url: str
    on_escalation: Callable[[Escalation], object]
    announced: set[int] = field(default_factory=set)

    async def request(self, token: str, path: str, body: Json | None = None) -> Json:
        """Every try has the same Idempotency-Key, so a request whose answer was lost counts once."""
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": str(uuid.uuid4())}
        method, url = "GET" if body is None else "POST", f"{self.url}/api/v1/runs/{path}"
        pauses = list(_RETRY_PAUSES)
        while True:
            try:
                response = await self.http.request(method, url, json=body, headers=headers, timeout=2 * _WAIT_SECONDS)
                if response.status_code not in _PASSING_FAULTS or not pauses:
                    return _read(response)
            except httpx2.RequestError as error:
                if not pauses:
                    raise RequestFailed(f"Nothing answers at {self.url} ({type(error).__name__}).") from error
            await anyio.sleep(pauses.pop(0))


def _read(response: httpx2.Response) -> Json:
    try:
        reply = response.json()
    except ValueError:
        reply = None
    status = response.status_code
    if isinstance(reply, dict):
        if reply.keys() & ({"decision", "token"} if response.is_success else {"decision"}):
            return reply
        if "detail" in reply:
            raise RequestFailed(str(reply["detail"]), status)
    raise RequestFailed(f"{response.url} answered {status}, but not as Toolweir does. Check the address.", status)


class Run:
    """A run or a child, from `start_run` or `Run.child`. Several tasks may use it at once.

    While the run is paused for a person, its steps wait. A step that may not go ahead raises a `Halted`.
    """

    def __init__(self, connection: _Connection, started: Json) -> None:
        self._connection = connection
        self.id: int = started["id"]
        self.name: str = started["name"]
        self.token: str = started["token"]

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self.name}>"

    @property
    def mcp(self) -> McpSettings:
        """For any Streamable HTTP client. Its calls spend from this run and from every ancestor."""
        return {"url": f"{self._connection.url}/mcp", "headers": {"Authorization": f"Bearer {self.token}"}}

    @asynccontextmanager
    async def child(self, name: str, *, limits: Limits | None = None, scene: str | None = None) -> AsyncIterator["Run"]:
        """A child, which can only narrow. It is finished when the block ends."""
        started = await self._ask("children", _given(name=name, limits=_plain(limits), scene=scene))
        async with Run(self._connection, started)._finishing() as child:
            yield child

    async def report_usage(self, *, model_tokens: int = 0, cost: Money | None = None) -> None:
        """Add what a model has used. It counts once, whatever is decided."""
        reply = await self._post("usage", _given(model_tokens=model_tokens, cost=None if cost is None else str(cost)))
        if reply["decision"] == "escalate":
            await self.wait()
            if (await self.status())["escalation"]["status"] == "unanswered":
                await self._ask("usage", {})  # Nothing was granted. An empty report gets the profile's fallback.
        else:
            _obey(reply)

    async def hand_off(self, to: "Run | str", action: str, params: Mapping[str, Any] | None = None) -> None:
        """Returns once the work may pass to the other agent."""
        receiver = to if isinstance(to, str) else to.name
        await self._ask("handoffs", {"from": self.name, "to": receiver, "action": action, "params": dict(params or {})})

    async def clarify(self, to: "Run | str", parameter: str, question: str = "") -> Any:
        """None if the other agent may be asked. Otherwise the value to use: a person's, or the profile's fallback."""
        try:
            await self.hand_off(to, "clarify", {"parameter": parameter, "question": question})
        except Fallback as settled:
            return settled.value
        return None

    async def check_result(self, result: Result) -> Result:
        """Pass each tool's result through this, so that no model spends its turns on a halted run.

        A call that met a pause is not sent again, because part of a script may have run. The model is told instead.
        """
        meta = result.meta or {}
        decision = meta.get("toolweir/decision")
        if decision == "escalate":
            await self.wait()
            result.content[0].text += "\n[The pause is over, and the run goes on. You may make the call again.]"
        elif decision == "stop":
            raise Stopped(result.content[0].text)
        return result

    async def save_checkpoint(self, name: str, state: Any) -> None:
        """It is saved whatever is decided, so this neither waits nor raises a `Halted`."""
        await self._post("checkpoints", {"name": name, "state": state})

    async def checkpoints(self) -> Json:
        """The latest state under each name, from the whole tree and from the runs that it resumes."""
        return {saved["name"]: saved["state"] for saved in (await self.status())["checkpoints"]}

    async def status(self) -> Json:
        """As `GET runs/{id}/` gives it: `status`, `used`, `remaining`, `answers` and more."""
        return await self._connection.request(self.token, f"{self.id}/")

    async def wait(self) -> None:
        """Returns once the run may go on: at once, unless it waits for a person."""
        now, connection = await self.status(), self._connection
        while now["decision"] == "escalate":
            asked = now["escalation"]
            if asked["id"] not in connection.announced:
                connection.announced.add(asked["id"])
                told = connection.on_escalation(Escalation(asked["id"], asked["url"], now["reason"]))
                if inspect.isawaitable(told):
                    await told
            now = await connection.request(self.token, f"{self.id}/?wait={_WAIT_SECONDS}")
        _obey(now)

    async def _post(self, route: str, body: Json) -> Json:
        return await self._connection.request(self.token, f"{self.id}/{route}/", body)

    async def _ask(self, route: str, body: Json) -> Json:
        """For a step that has not happened until it is allowed."""
        while (reply := await self._post(route, body)).get("decision") == "escalate":
            await self.wait()
        if "decision" in reply:
            _obey(reply)
        return reply

    @asynccontextmanager
    async def _finishing(self) -> AsyncIterator["Run"]:
        try:
            yield self
        except BaseException as error:
            # Only the type is sent: a message may hold anything.
            with anyio.move_on_after(_FINISH_SECONDS, shield=True):
                try:
                    await self._post("finish", {"reason": f"Ended by {type(error).__name__}."})
                except RequestFailed as failure:
                    error.add_note(f"Run {self.id} could not be finished: {failure}")
            raise
        await self._post("finish", {})


def _obey(reply: Json) -> None:
    decision, reason = reply["decision"], reply["reason"]
    if decision == "fallback":
        raise Fallback(reason, reply["value"])
    if decision != "continue":
        raise (Rejected if decision == "reject" else Stopped)(reason)
    if reason:
        logger.warning("%s", reason)


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _plain(limits: Limits | None) -> Json:
    return {name: str(amount) if isinstance(amount, Decimal) else amount for name, amount in (limits or {}).items()}


@asynccontextmanager
async def start_run(
    name: str,
    *,
    limits: Limits | None = None,
    profile: str | None = None,
    scene: str | None = None,
    resumes: int | None = None,
    url: str | None = None,
    key: str | None = None,
    on_escalation: Callable[[Escalation], object] = _log_escalation,
    http: httpx2.AsyncClient | None = None,
) -> AsyncIterator[Run]:
    """A run, which is finished with its descendants when the block ends.

    `url` and `key` default to TOOLWEIR_URL and TOOLWEIR_KEY. `on_escalation` is called once for each question to a
    person, and may be asynchronous. Give `http` for a certificate authority or a proxy of your own.
    """
    url = (url or os.environ.get("TOOLWEIR_URL") or "http://127.0.0.1:8000").strip().rstrip("/").removesuffix("/mcp")
    key = (key or os.environ.get("TOOLWEIR_KEY", "")).strip()
    if not url.lower().startswith(("http://", "https://")):
        raise ToolweirError(f"Toolweir's address must start with http:// or https://, and {url!r} does not.")
    try:
        httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise ToolweirError(f"Toolweir's address {url!r} cannot be read. {error}") from None
    if not (key and key.isascii() and key.isprintable()):
        raise ToolweirError("Set TOOLWEIR_KEY to the output of `toolweir key create NAME --role ROLE --orchestrator`.")
    body = _given(name=name, limits=_plain(limits), profile=profile, scene=scene, resumes=resumes)
    async with _client(url, http) as client:
        connection = _Connection(client, url, on_escalation)
        async with Run(connection, await connection.request(key, "", body))._finishing() as run:
            yield run


def _client(url: str, given: httpx2.AsyncClient | None) -> AbstractAsyncContextManager[httpx2.AsyncClient]:
    if given:
        return nullcontext(given)
    # A proxy cannot reach this machine. Each waiting agent holds a connection, so their number is not capped.
    is_local = httpx2.URL(url).host in {"localhost", "127.0.0.1", "::1"} and url.startswith("http:")
    return httpx2.AsyncClient(trust_env=not is_local, limits=httpx2.Limits(max_connections=None))
