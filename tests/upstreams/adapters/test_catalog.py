import json
from pathlib import Path

import pytest

from registry.policy.errors import Invalid
from registry.upstreams.catalog import MAX_CATALOG_BYTES, read_catalog
from registry.upstreams.pool import fetch_tools
from registry.upstreams.protocol import Target, Unavailable
from tests.support.upstreams.kit import call

TOOLS = [{"name": "größe", "z": 2**70, "inputSchema": {}}, "malformed"]
CATALOGS = Path(__file__).parents[4] / "shared/data/catalogs"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("document", [TOOLS, {"tools": TOOLS}, {"jsonrpc": "2.0", "id": 1, "result": {"tools": TOOLS}}])
def test_a_catalog_reads_the_same_however_it_was_saved(document, encoding):
    data = json.dumps(document, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding)
    assert json.dumps(read_catalog(data)) == json.dumps(TOOLS)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" \n", "empty"),
        (b'{\n"tools": [,]}', "line 2, column 11"),
        (b'["gr\xf6\xdfe"]', "UTF-8"),
        (b'{"tools": {}}', "no list of tools"),
        (b'{"error": {"code": 1}}', "no list of tools"),
        (b"7", "no list of tools"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        pytest.param(b"[" + b"0," * 10_000 + b"0]", "10,000 tools", id="many"),
        pytest.param(b" " * (MAX_CATALOG_BYTES + 1), "16 MiB", id="large"),
    ],
)
def test_a_file_that_is_no_catalog_is_refused_with_the_reason(data, words):
    with pytest.raises(Invalid, match=words):
        read_catalog(data)


def test_an_entry_that_is_not_strict_json_costs_only_itself():
    unreadable, good = read_catalog(b'[{"name": "a", "max": Infinity}, {"name": "b"}]')
    assert "definition of a cannot be read" in unreadable
    assert good == {"name": "b"}


@pytest.mark.skipif(not CATALOGS.is_dir(), reason="the real catalogs are not beside the repository")
def test_real_catalogs_are_read_whole():
    paths = list(CATALOGS.glob("*.json"))
    assert paths
    for path in paths:
        assert read_catalog(path.read_bytes()) == json.loads(path.read_bytes())["tools"]


@pytest.mark.anyio
async def test_a_catalog_lists_but_says_that_it_cannot_be_called(pool):
    target = Target("saved", "catalog", catalog=json.dumps(TOOLS))
    pool.retain([target])
    assert fetch_tools(target) == TOOLS
    with pytest.raises(Unavailable, match="'saved' is a saved catalog"):
        await call(pool.connection(target), "größe")


def test_a_catalog_copied_with_its_markdown_fence_is_read():
    assert read_catalog(b'```json\r\n{"tools": [{"name": "a"}]}\r\n```\r\n') == [{"name": "a"}]
