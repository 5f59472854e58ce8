"""A small live catalog, and sessions written straight into the log."""

import itertools
import json

import pytest

from registry.models import Session
from registry.services.quality.tallies import count_sessions
from tests.support import records
from tests.support.policy import add_catalog, publish, put
from tests.support.upstreams.fake import tool

_numbers = itertools.count(1)


@pytest.fixture
def desk(db):
    due = {"type": "string", "description": "When it is due"}
    tools = [
        tool("create_ticket", "write", due=due, owner="string", password="string"),
        tool("get_ticket", id="integer"),
        tool("get_archived_ticket", id="integer"),
        tool("list_projects"),
    ]
    add_catalog("desk", tools)
    put("roles", "lead", allow=["*"])
    put("roles", "reader", allow=["*:read"])
    publish()


class Log:
    """One session of a new agent, unless one is given."""

    def __init__(self, agent=None, release=1):
        agent = agent or records.agent(f"bot-{next(_numbers)}", "lead")
        self.session, self.release = records.session(agent=agent, role=agent.role), release

    def _add(self, tool, arguments, answer, **fields):
        fields = {"tool_key": f"desk/{tool}", "upstream": "desk", "release": self.release, **fields}
        result = json.dumps({"content": [{"type": "text", "text": json.dumps(answer)}]})
        made = records.call(self.session, tool, arguments=json.dumps(arguments), result=result, **fields)
        type(made).objects.filter(pk=made.pk).update(tool=f"desk_{tool}")
        Session.objects.filter(pk=self.session.pk).update(last_at=made.started_at)
        return self

    def ok(self, tool, answer="done", **arguments):
        return self._add(tool, arguments, answer)

    def error(self, tool, message, **arguments):
        return self._add(tool, arguments, message, outcome="error", message=message)

    def refused(self, tool, **arguments):
        problems = "".join(f"\n- `{name}` must be a string, not {it}." for name, it in arguments.items())
        message = f"desk_{tool} was not run. Fix this and call again:{problems}"
        return self._add(tool, arguments, message, outcome="invalid_arguments", message=message)

    def search(self, query, *found):
        answer = {"tools": [{"name": f"desk_{it}"} for it in found]}
        return self._add("search", {"query": query}, answer, tool_key="toolweir/search_tools", upstream="toolweir")

    def count(self):
        count_sessions(Session.objects.all())
        return self
