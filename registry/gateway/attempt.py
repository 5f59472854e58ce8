"""One call on its way through the pipeline, and the ways in which it can be stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone
from mcp_types import INTERNAL_ERROR

from registry.calllog.calls import CallRecord, Grouping
from registry.gateway.clients.callers import Caller
from registry.gateway.clients.questions import Client
from registry.gateway.outbound import Hidden, Outbound
from registry.gateway.runtime.fairness import end_turn
from registry.gateway.runtime.live import Live
from registry.models import Call, Outcome
from registry.policy.masks.rules import NO_MASKS, Masks
from registry.policy.resources.access import Kind
from registry.policy.results.completeness import Gaps
from registry.policy.rules.judging import Coverage, Judgement
from registry.policy.rules.sequences import Watch
from registry.policy.text.jsontext import Json
from registry.policy.tools.served import ServedTool
from registry.policy.tools.tool import Tool
from registry.services.limits.events import Halt
from registry.services.sessions.admission import Admission, Ticket
from registry.upstreams.protocol import OnProgress, Target

LEGACY_NOT_FOUND = -32002
CHECK_FIRST = "It may or may not have taken effect: check with a read before you repeat it."
_ADVICE = {
    "stop": "Do not keep trying: finish with what you have, and tell the user.",
    "reject": "Go on without calls of this kind, or tell the user.",
    "escalate": "Tell the user, and call again once it is answered.",
}


class Refusal(Exception):
    """Ends a call. The message tells the model what to do next."""

    def __init__(self, outcome: Outcome, message: str, *, logged_as: Outcome | None = None, **meta: Any) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.logged_as = logged_as or outcome
        self.meta = meta

    @classmethod
    def of(cls, halt: Halt) -> "Refusal":
        advice = _ADVICE.get(halt.decision, "") if halt.outcome != Outcome.BLOCKED else ""
        message = f"The call was not run. {halt.reason} {advice}".strip()
        return cls(halt.outcome, message, decision=halt.decision, **halt.details)

    @property
    def result(self) -> Json:
        meta = {f"toolweir/{name}": value for name, value in {"outcome": self.outcome.value, **self.meta}.items()}
        return {"content": [{"type": "text", "text": str(self)}], "isError": True, "_meta": meta}


class ProtocolRefusal(Refusal):
    """One that the protocol wants as a JSON-RPC error, not as a result."""

    status = 200

    def __init__(self, outcome: Outcome, message: str, *, code: int, data: Json | None = None) -> None:
        super().__init__(outcome, message)
        self.code, self.data = code, data


class CannotLog(ProtocolRefusal):
    status = 503

    def __init__(self) -> None:
        message = "The gateway cannot write its log just now, so the call was not run. Try again shortly."
        super().__init__(Outcome.BLOCKED, message, code=INTERNAL_ERROR)


@dataclass(frozen=True)
class Round:
    """Where a call stood when it asked a modern client for input."""

    call_id: int
    expires: float
    state: str | None
    """A modern upstream's own."""
    parked: str | None
    """Names the request that a legacy upstream is still holding."""


@dataclass(frozen=True)
class Wanted:
    """A resource, a template or a prompt, which a request names where a call names a tool."""

    kind: Kind
    name: str
    """As it is served."""
    fetch: Callable[["Attempt", Target], Awaitable[Json]]
    """Makes the request, once it is admitted."""
    is_template: bool = False


class StartOver(Exception):
    """Something that the call waited for has changed, so it takes every step again."""


@dataclass(eq=False)
class Attempt:
    live: Live
    caller: Caller
    grouping: Grouping
    name: str
    arguments: Any
    """As the agent sent them."""
    credential: str = field(default="", repr=False)
    client: Client | None = None
    wanted: Wanted | None = None
    is_the_agents_own: bool = True
    """False for a call that the gateway makes on the agent's behalf, which is no sign of a loop."""
    parent: "Attempt | None" = None
    """The call that this one helps to answer."""
    is_raw: bool = False
    """An inner call whose result goes to the outer call's fixes, and so takes none of its own."""
    started_at: datetime = field(default_factory=timezone.now)
    started: float = field(default_factory=time.perf_counter)

    # Filled in as the steps pass.
    served: ServedTool | None = None
    supplied: Json = field(default_factory=dict)
    judgement: Judgement | None = None
    masks: Masks = NO_MASKS
    hidden: Hidden = field(default_factory=Hidden)
    watch: Watch | None = None
    kind: Call.Kind = Call.Kind.CALL
    approval_id: int | None = None
    claims_approval: bool = False
    resumes: Round | None = None
    continues_call: int | None = None
    """The earlier round that used the approval, and hands it on to this one."""
    admitted: tuple[CallRecord, Ticket, Admission] | None = None
    deadline: datetime | None = None
    """Its run's."""
    may_have_run: bool = False
    counted: tuple[Json, int] | None = None
    """A result and its tokens, so that one which fits its cap is not counted again."""
    has_read_private: bool = False
    """On the agent's call: one made for it has reached an upstream with `private_payloads`."""
    follows_private: bool = False
    """On an inner call: it began after such a one, so its arguments may quote that answer."""
    meta_not_sent: Sequence[str] = ()
    warnings: list[str] = field(default_factory=list)
    gaps: Gaps = field(default_factory=Gaps)

    _target: Target | None = None
    _sent_secrets: tuple[str, ...] = field(default=(), repr=False)
    _stopped: Refusal | None = None
    _wait: asyncio.Timeout | None = None
    _inner: set["Attempt"] = field(default_factory=set)

    def reaches(self, target: Target) -> None:
        """Its caller headers may be renewed while it answers, so both the earlier and the later ones are secrets."""
        self._target, self._sent_secrets = target, target.all_secrets

    def rules_for(self, tool: Tool) -> Coverage:
        return self.live.snapshot.rulebook.covering(self.caller.role, tool)

    def continue_from(self, earlier: "Attempt") -> None:
        """The upstream still holds the earlier round's request, and the credentials that came with it."""
        self._sent_secrets = tuple(dict.fromkeys([*earlier.secrets, *self._sent_secrets]))

    @property
    def secrets(self) -> tuple[str, ...]:
        target = self._target or (self.served and self.live.targets.get(self.served.tool.upstream))
        now = target.all_secrets if isinstance(target, Target) else ()
        return now if self._sent_secrets in ((), now) else (*self._sent_secrets, *now)

    @property
    def outbound(self) -> Outbound:
        return Outbound(self.secrets, self.masks, self.hidden)

    @property
    def on_progress(self) -> OnProgress | None:
        """None unless the client asked to hear of it."""
        return self._relay_progress if self.client and self.client.wants_progress else None

    async def _relay_progress(self, update: Json) -> None:
        if self.client:
            await self.client.tell_progress(await self.outbound.relayed(update))

    @property
    def is_modern(self) -> bool:
        return bool(self.client and self.client.request.modern)

    @property
    def root(self) -> "Attempt":
        """The call that the agent made."""
        return self.parent.root if self.parent else self

    @property
    def ancestors(self) -> list["Attempt"]:
        """The calls that this one helps to answer, the nearest first."""
        return [self.parent, *self.parent.ancestors] if self.parent else []

    @property
    def call_id(self) -> int | None:
        return self.admitted[2].logged.call_id if self.admitted else None

    @property
    def is_stopped(self) -> bool:
        return self._stopped is not None

    @contextmanager
    def inner(self, name: str, arguments: Json, *, raw: bool = False) -> Iterator["Attempt"]:
        """A call made on the way, which stops when this one does."""
        attempt = Attempt(self.live, self.caller, self.grouping, name, arguments, self.credential, parent=self)
        attempt.kind, attempt.is_the_agents_own, attempt.is_raw = Call.Kind.INNER, False, raw
        attempt.follows_private = self.root.has_read_private
        self._inner.add(attempt)
        try:
            yield attempt
        finally:
            self._inner.discard(attempt)

    def cancel(self) -> None:
        message = "The client cancelled the call or went away before it ended."
        self.stop(Refusal(Outcome.UNKNOWN, message))

    def stop(self, why: Refusal) -> None:
        """Interrupts only a `stoppable` wait, so that a write to the log is never abandoned half-way."""
        self._stopped = self._stopped or why
        self.stop_inner(why)
        if self._wait and not self._wait.expired():
            self._wait.reschedule(0)

    def stop_inner(self, why: Refusal) -> None:
        for attempt in self._inner:
            attempt.stop(why)

    def stoppable(self) -> "_Stoppable":
        return _Stoppable(self)


class _Stoppable:
    """A class, because each call enters one, and a generator would cost twice as much."""

    __slots__ = ("_attempt", "_wait")

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    async def __aenter__(self) -> None:
        attempt = self._attempt
        if attempt._stopped:
            raise attempt._stopped
        end_turn()
        left = (attempt.deadline - timezone.now()).total_seconds() if attempt.deadline else None
        self._wait = attempt._wait = await asyncio.timeout(left).__aenter__()

    async def __aexit__(self, *failure: Any) -> None:
        self._attempt._wait = None
        try:
            await self._wait.__aexit__(*failure)
        except TimeoutError:
            late = "The run's deadline passed, so the call was ended. What it had begun may have taken effect."
            raise self._attempt._stopped or Refusal(Outcome.BUDGET_EXCEEDED, late) from None
