import json

from tests.support.processes import Installation
from tests.support.upstreams.http_api import document, pets

CONFIG = """
upstreams:
  pets: {openapi: pets.json, auth: {api_key: "${PETS_KEY}"}}
roles:
  reader: {allow: ["*:read"]}
"""


def test_documents_are_applied_and_added_with_their_skips_and_progress(tmp_path):
    described = pets() | {"servers": [{"url": "http://127.0.0.1:9/v1"}]}
    described["paths"]["/owners"]["trace"] = {}
    (tmp_path / "pets.json").write_text(json.dumps(described))
    (tmp_path / "toolweir.yaml").write_text(CONFIG)
    (tmp_path / "big.json").write_text(json.dumps(document({f"/{n}": {"get": {}} for n in range(500)})))
    with Installation(tmp_path, env={"PETS_KEY": "sample-key"}) as toolweir:
        applied = toolweir.run("apply", str(tmp_path / "toolweir.yaml"))
        assert "pets: 6 tools, 0 unclassified, 1 set aside" in applied.stdout and "TRACE /owners" in applied.stderr
        added = toolweir.run("upstream", "add", "big", "--openapi", str(tmp_path / "big.json"))
        assert "Read 500 of 500 operations." in added.stderr and "big: 500 tools" in added.stdout
