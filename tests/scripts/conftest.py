import json

import pytest

from tests.support.policy import connect, publish, put
from tests.support.upstreams.fake import RpcError, tool

OWNERS = {1: "sample-ana", 2: "sample-bo", 3: "sample-ana"}
SCRIPT = """\
import asyncio
tasks = await call("t/list", {"project": project})
details = await asyncio.gather(*[call("t/get", {"id": task["id"]}) for task in tasks])
[it["id"] for it in details if owner in (None, it["owner"])]
"""


def get(call):
    if (number := call.arguments["id"]) == 404:
        raise RpcError(-32000, "No such task.")
    return json.dumps({"id": number, "owner": OWNERS.get(number)})


@pytest.fixture
def composite():
    return {
        "description": "Gives the numbers of a project's tasks, for one owner or for all.",
        "parameters": {
            "project": {"type": "string", "description": "The project's name."},
            "owner": {"type": "string", "description": "The owner's login.", "default": None},
        },
        "uses": ["t/list", "t/get"],
        "script": SCRIPT,
    }


@pytest.fixture
def tracker(transactional_db, upstream):
    """Live as `t`. The role `reader` has its reads, and `analyst` all of it and scripts."""
    upstream.tools = [
        tool("list", project="string"),
        tool("get", id="integer", required=["id"]),
        tool("slow", seconds="number"),
        tool("close", "write", id="integer"),
    ]
    upstream.handlers |= {"list": lambda call: json.dumps([{"id": it} for it in OWNERS]), "get": get}
    connect("t", upstream)
    put("roles", "reader", allow=["*:read"])
    put("roles", "analyst", allow=["*"], scripts=True)
    publish()
    return upstream
