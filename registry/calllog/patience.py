"""How long the work at hand may wait for the database. Commands and migrations set no limit."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self

BACKGROUND_SECONDS = 300
"""For jobs, some of which read a month of the log in one statement."""


@dataclass(slots=True)
class Patience:
    """Inside `with`, PostgreSQL has this long for each answer. Once it has failed to give one, it is asked no more."""

    seconds: float
    ran_out: bool = False
    _is_over: bool = False
    _outer: "Patience | None" = field(default=None, repr=False)

    def __enter__(self) -> Self:
        self._outer = _CURRENT.get()
        _CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        _CURRENT.set(self._outer)

    @staticmethod
    def current() -> "Patience | None":
        """A task inherits the context of the request that began it, and may outlive that request."""
        found = _CURRENT.get()
        return None if found is None or found._is_over else found


_CURRENT: ContextVar[Patience | None] = ContextVar("patience", default=None)
