"""Who is calling."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from django.contrib.auth.models import User

from registry.models import Identity
from registry.policy.rules.sequences import Holder
from registry.selectors.identity.credentials import Credential, find_credential
from registry.selectors.runs.lookup import trees_of


@dataclass(frozen=True)
class Account:
    """A person as one upstream knows them."""

    upstream: str
    handle: str
    name: str


@dataclass(frozen=True)
class Person:
    id: int
    name: str
    email: str
    accounts: tuple[Account, ...] = ()

    @classmethod
    def of(cls, user: User) -> Self:
        accounts = Identity.objects.filter(user=user).values_list("upstream", "handle", "name")
        return cls(user.pk, user.username, user.email, tuple(Account(*row) for row in accounts))


@dataclass(frozen=True)
class Caller:
    role: str
    agent_id: int | None = None
    """None for a person who tries a tool in the console."""
    name: str = ""
    person: Person | None = None
    scenes: tuple[str, ...] = ()
    expires_at: datetime | None = None
    run_id: int | None = None
    run_name: str = ""
    trees: tuple[int, ...] = ()
    """The root of its run, and of those that it resumes."""
    conversation: str = ""
    """Set only while an upstream is isolated for each session."""
    lock: str = "console trials"
    """Names the rows that are this caller's own: its sessions, counters and totals. All trials count as one caller."""

    @property
    def holder(self) -> Holder:
        """Each person's trials count as the calls of one agent."""
        return Holder(self.lock if self.agent_id else f"trials:{self.person and self.person.id}", self.trees)

    def account_in(self, upstream: str) -> Account | None:
        return next((it for it in self.person.accounts if it.upstream == upstream), None) if self.person else None

    def identity(self, field: str, upstream: str = "") -> str | None:
        """A `from_caller` value: of the person that the agent acts for, or of the agent when there is none."""
        person, account = self.person, self.account_in(upstream)
        values = {
            "identity": account.handle if account else None,
            "id": str(person.id) if person else f"agent-{self.agent_id}",
            "name": person.name if person else self.name,
            "email": person.email if person else None,
            "role": self.role,
        }
        return values[field] or None


def find_caller(key_hash: str) -> Caller | None:
    credential = find_credential(key_hash)
    return caller_of(credential) if credential else None


def caller_of(credential: Credential) -> Caller:
    agent, run = credential.agent, credential.run
    return Caller(
        role=agent.role,
        agent_id=agent.pk,
        name=agent.name,
        person=Person.of(agent.user) if agent.user else None,
        scenes=tuple(filter(None, [agent.scene, *(json.loads(run.scenes) if run else ())])),
        expires_at=min(filter(None, [agent.expires_at, credential.expires_at]), default=None),
        run_id=run.pk if run else None,
        run_name=run.name if run else "",
        trees=trees_of(run) if run else (),
        lock=agent.lock,
    )
