"""Idempotency keys: a request that is sent again gets its first answer, and counts once."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from django.db import transaction

from registry.calllog.sql import Sql
from registry.encryption import decrypt, encrypt
from registry.models import RememberedReply
from registry.policy.config.fields import Entry
from registry.policy.errors import Invalid, Refused
from registry.policy.text.jsontext import Json, digest, dumps

MAX_KEY_LENGTH = 255


@dataclass(frozen=True)
class Retryable:
    """A request whose sender has already been found to have the right to make it."""

    key: str | None
    """None when it came without one, and so counts every time."""
    request: str = ""

    @classmethod
    def of(cls, key: str | None, *, agent_id: int, run_id: int | None, request: Entry | None) -> Self:
        """A key is one agent's, for one kind of request to one run."""
        if key is None:
            return cls(None)
        if not 0 < len(key) <= MAX_KEY_LENGTH:
            raise Invalid(f"An idempotency key has 1 to {MAX_KEY_LENGTH} characters. A UUID will do.")
        body = request.model_dump(mode="json") if request else None
        return cls(digest([agent_id, run_id, type(request).__name__, key]), digest(body))

    @property
    def lock(self) -> str:
        return f"reply/{self.key}"

    def first_reply(self) -> Json | None:
        found = RememberedReply.objects.filter(key=self.key).first() if self.key else None
        if found is None:
            return None
        if found.request != self.request:
            raise Refused("This idempotency key was used with another body. Give each new request a new key.")
        if not (opened := decrypt(found.sealed_reply)):
            raise Refused("This request was carried out, but its answer is under an encryption key that is gone.")
        return dict(json.loads(opened["json"]))

    def once(self, work: Callable[[], Json]) -> Json:
        """The work and its reply commit together. A retry that arrives meanwhile waits, and then finds the reply."""
        if self.key is None:
            return work()
        with transaction.atomic():
            Sql().lock({self.lock})
            if (reply := self.first_reply()) is None:
                reply = work()
                sealed = encrypt({"json": dumps(reply)})
                RememberedReply.objects.create(key=self.key, request=self.request, sealed_reply=sealed)
            return reply
