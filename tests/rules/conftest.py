import json

import pytest

from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams.fake import tool


@pytest.fixture
def files(transactional_db, upstream):
    """Live as `files`, where every tool answers with its arguments. The roles `a` and `b` have all of it."""
    upstream.tools = [
        tool("read", path="string"),
        tool("write", "write", path="string", content="string", check="boolean"),
        tool("move", "destructive", source="string", destination="string"),
        tool("repos", owner="string", required=["owner"]),
        tool("roots"),
    ]
    upstream.handlers |= {it["name"]: lambda call: json.dumps(call.arguments) for it in upstream.tools}
    connect("files", upstream)
    put("roles", "a", allow=["*"], scripts=True)
    put("roles", "b", allow=["*"])
    publish()
    return upstream


@pytest.fixture
def own_folder():
    return {
        "tools": ["files/*"],
        "except": ["files/repos", "files/roots"],
        "roles": ["a"],
        "require": [{"argument": ["path", "source", "destination"], "within": ["/srv/a"]}],
    }


@pytest.fixture
def agent(server, files):
    return server.client(key_for("a", "sample-a"))
