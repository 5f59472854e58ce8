"""How long the work at hand may wait for the database. Commands and migrations set no limit."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Self


@dataclass(slots=True)
class Patience:
    """Inside `with`, PostgreSQL has this long for each answer. Once it has failed to give one, it is asked no more."""

    seconds: float
    ran_out: bool = False
    _outer: "Patience | None" = field(default=None, repr=False)

    def __enter__(self) -> Self:
        self._outer = PATIENCE.get()
        PATIENCE.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        PATIENCE.set(self._outer)


PATIENCE: ContextVar[Patience | None] = ContextVar("patience", default=None)
