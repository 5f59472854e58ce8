"""Forks the processes of one server, starts again those that die, and stops them in order. Linux only.

It has one thread and no connection to the database, so a fork is safe at any time.
"""

import ctypes
import logging
import multiprocessing
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from registry.upstreams.net.ipc import PrivatePort

logger = logging.getLogger(__name__)

RESTART_SECONDS = 1
"""The least time between two starts of one member."""
BACKGROUND_NICENESS = 5
"""A third of a gateway's share of a busy core. With much less, it would sit on locks that calls wait for."""
_LAST_WORDS_SECONDS = 15
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_SIGNALS = ("SIGINT", "SIGTERM", "SIGCHLD")
_SIGNALS_FOR_WORKERS = ("SIGHUP", "SIGTTIN", "SIGTTOU")


@dataclass(eq=False)
class Member:
    name: str
    run: Callable[[], None]
    is_needed_by: PrivatePort | None = None
    """With this, it is started only when a connection waits there, and may end by itself."""
    restarts: bool = True
    process: BaseProcess | None = None
    not_before: float = 0


class Supervisor:
    def __init__(
        self, listener: socket.socket, gateway: Callable[[], None], workers: int, others: list[Member], grace: float
    ) -> None:
        self._listener, self._gateway, self._others, self._grace = listener, gateway, others, grace
        self._gateways = [Member("gateway", gateway) for _ in range(workers)]
        self._signals = [signal.Signals[it] for it in (*_SIGNALS, *(_SIGNALS_FOR_WORKERS if workers > 1 else ()))]
        self._caught, self._wake = socket.socketpair()
        self._is_ready = False
        self._kill_at: float | None = None
        """Set once it is stopping."""

    def run(self, on_ready: Callable[[], None]) -> bool:
        """Until it is told to stop. False if a gateway died before any had started."""
        self._wake.setblocking(False)
        signal.set_wakeup_fd(self._wake.fileno())
        for number in self._signals:
            signal.signal(number, lambda *_: None)
        try:
            while self._kill_at is None or (time.monotonic() < self._kill_at and any(map(_runs, self._gateways))):
                self._wait()
                died = [it for it in (*self._gateways, *self._others) if self._reap(it)]
                if not self._is_ready and self._kill_at is None:
                    if died:
                        return False
                    if self._listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                        self._is_ready = True
                        on_ready()
            return True
        finally:
            for member in (*self._gateways, *self._others):
                if member.process:
                    member.process.kill()
                    member.process.join()

    def _wait(self) -> None:
        """Starts what is due, and then sleeps until there is a signal, a connection, or something else to start."""
        now, ports = time.monotonic(), {}
        wake_at = [self._kill_at or (now + 60 if self._is_ready else now + 0.02)]
        for member in filter(self._is_missing, (*self._gateways, *self._others)):
            if member.not_before > now:
                wake_at.append(member.not_before)
            elif member.is_needed_by:
                ports[member.is_needed_by.fileno()] = member
            else:
                self._start(member)
        readable, _, _ = select.select([self._caught.fileno(), *ports], [], [], max(min(wake_at) - now, 0))
        for number in readable:
            if number in ports:
                self._start(ports[number])
            else:
                for caught in self._caught.recv(64):
                    self._obey(caught)

    def _is_missing(self, member: Member) -> bool:
        if member.process or (member.not_before and not member.restarts):
            return False
        if self._kill_at:
            return member.is_needed_by is not None  # A request in flight may still need it.
        return self._is_ready or member in self._gateways

    def _obey(self, number: int) -> None:
        if number == signal.SIGINT and self._kill_at:
            self._kill_at = time.monotonic()
        elif self._kill_at:
            return
        elif number in (signal.SIGINT, signal.SIGTERM):
            self._kill_at = time.monotonic() + self._grace + _LAST_WORDS_SECONDS
            self._listener.close()
            _terminate(*self._gateways, *(it for it in self._others if not it.is_needed_by))
        elif number == signal.SIGHUP:  # This and the next two mean what they do to uvicorn.
            _terminate(*self._gateways)
        elif number == signal.SIGTTIN:
            self._gateways.append(Member("gateway", self._gateway))
        elif number == signal.SIGTTOU and len(kept := [it for it in self._gateways if it.restarts]) > 1:
            kept[-1].restarts = False
            _terminate(kept[-1])

    def _reap(self, member: Member) -> bool:
        if member.process is None or (code := member.process.exitcode) is None:
            return False
        member.process.close()
        member.process = None
        if code and self._is_ready and not self._kill_at and member.restarts:
            how = f"by signal {-code}" if code < 0 else f"with status {code}"
            logger.error("The %s process ended %s. Another takes its place.", member.name, how)
        return True

    def _start(self, member: Member) -> None:
        member.not_before = time.monotonic() + RESTART_SECONDS
        process = multiprocessing.get_context("fork").Process(
            target=self._become, args=(member, os.getpid()), name=member.name
        )
        signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)  # Until the child has handlers of its own.
        try:
            process.start()
            member.process = process
        except OSError as error:
            logger.error("The %s process cannot be started: %s", member.name, error)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, self._signals)

    def _become(self, member: Member, supervisor: int) -> None:
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        libc.prctl(_PR_SET_NAME, f"tw-{member.name}".encode())
        if os.getppid() != supervisor:
            return
        signal.set_wakeup_fd(-1)
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)
        if member not in self._gateways:
            self._listener.close()
            os.nice(BACKGROUND_NICENESS)
            # A terminal or a service manager signals the whole group, but requests in flight are to finish.
            signal.signal(signal.SIGINT, lambda *_: None)
            if member.is_needed_by:
                signal.signal(signal.SIGTERM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._signals)
        member.run()


def _runs(member: Member) -> bool:
    return member.process is not None


def _terminate(*members: Member) -> None:
    for member in members:
        if member.process:
            member.process.terminate()
