import json

import yaml

from tests.support.command import apply, as_json, served_names, toolweir
from tests.support.upstreams.fake import tool

CONFIG = """
upstreams:
  billing: {catalog: billing.json}
teams:
  payments:
    upstreams: [billing]
    roles: [refund-bot]
    budget: {cost: 200, per: month}
roles:
  reader: {allow: ["*:read"]}
  refund-bot: {includes: [reader], allow: ["billing:write"]}
"""


def test_teams_are_applied_exported_and_given_people(transactional_db, folder):
    (folder / "billing.json").write_text(json.dumps({"tools": [tool("find", "read"), tool("refund", "write")]}))
    assert "billing" in apply(CONFIG.replace("[billing]", "[biling]"), "--check", expect=2).stderr
    apply(CONFIG)
    assert (served_names("refund-bot"), served_names("reader")) == (["billing_find", "billing_refund"], [])
    exported = toolweir("export").stdout
    assert yaml.safe_load(exported)["teams"] == yaml.safe_load(CONFIG.replace("200", "'200'"))["teams"]
    apply(exported)
    assert toolweir("export").stdout == exported

    assert "payments" in toolweir("user", "create", "kim", "--team", "paymnts:editor", expect=2).stderr
    assert "team:group" in toolweir("user", "create", "kim", "--team", "payments", expect=2).stderr
    assert "payments:editor" in toolweir("user", "create", "kim", "--team", "payments:editor").stdout
    toolweir("user", "teams", "kim", "--add", "payments:Reviewer", "--remove", "payments:editor")
    assert [(it["groups"], it["teams"]) for it in as_json("user", "list")] == [([], ["payments:reviewer"])]
    assert "in no team" in toolweir("user", "teams", "kim", "--remove", "payments").stdout
