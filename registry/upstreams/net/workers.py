"""What the serving processes of one machine agree on: who is there, who serves an agent, and which places are taken.

It is kept in a folder that only their user can enter, as sockets, links and file locks. The kernel ends those with
their process, however it dies, so nothing has a lease that could run out under load.
"""

import hashlib
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_FORGET_SECONDS = 86_400


@dataclass(frozen=True)
class Place:
    """One of an isolated upstream's `max_isolated`."""

    leave: Callable[[bool], None]
    """Takes whether the state ended as it should. If not, its owner is told on coming back."""
    follows_a_loss: bool = False


class Workers:
    def __init__(self, folder: Path) -> None:
        self.name = secrets.token_hex(6)
        self._folder = folder
        self._membership = _join(folder)

    def leave(self) -> None:
        """The last to leave removes the folder."""
        with suppress(OSError):
            fcntl.flock(self._membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(self._folder)
        os.close(self._membership)

    def socket_of(self, name: str) -> Path:
        return self._folder / f"{name}.sock"

    def others(self) -> list[str]:
        return [it.stem for it in self._folder.glob("*.sock") if it.stem != self.name]

    def serving(self, agent_id: int | None) -> str:
        """The process that holds the agent's state: this one, if none did."""
        link = self._folder / f"agent-{agent_id}"
        while True:
            with suppress(FileNotFoundError):
                return link.readlink().name
            with suppress(FileExistsError):
                link.symlink_to(self.name)

    def forget(self, name: str) -> None:
        """For a process that has ended. Each of its agents goes to whichever process it next reaches."""
        with self._alone():
            self.socket_of(name).unlink(missing_ok=True)
            for link in self._folder.glob("agent-*"):
                if link.readlink().name == name:
                    link.unlink()

    def take_place(self, upstream: str, owner: str, most: int) -> Place | None:
        """None when all are taken, in whichever processes."""
        folder, whose = self._folder / f"places-{upstream}", hashlib.sha256(owner.encode()).hexdigest()[:32]
        with self._alone():
            folder.mkdir(exist_ok=True)
            places = list(folder.iterdir())
            abandoned = [it for it in places if not _is_held(it)]
            if len(places) - len(abandoned) >= most:
                return None
            for it in abandoned:
                if it.stem == whose or it.stat().st_mtime < time.time() - _FORGET_SECONDS:
                    it.unlink()
            path = folder / f"{whose}.{secrets.token_hex(4)}"
            held = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(held, fcntl.LOCK_EX)

        def leave(is_expected: bool) -> None:
            with suppress(OSError), self._alone():
                if is_expected:
                    path.unlink()
            os.close(held)

        return Place(leave, follows_a_loss=any(it.stem == whose for it in abandoned))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _join(folder: Path) -> int:
    """A shared lock on the folder, which also keeps the cleaners of temporary files away."""
    while True:
        folder.mkdir(0o700, exist_ok=True)
        try:
            held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except FileNotFoundError:
            continue
        found = os.fstat(held)
        if found.st_uid != os.geteuid() or stat.S_IMODE(found.st_mode) & 0o077:
            os.close(held)
            raise PermissionError(f"{folder} is not this user's alone. Remove it.")
        fcntl.flock(held, fcntl.LOCK_SH)
        with suppress(FileNotFoundError):  # The last process may have been leaving.
            if os.path.samestat(found, folder.stat()):
                return held
        os.close(held)


def _is_held(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
