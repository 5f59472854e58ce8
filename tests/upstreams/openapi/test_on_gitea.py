import json

from registry.policy.config.file import read_config
from registry.services.access import Actor
from registry.services.approvals.decisions import approve_request
from registry.services.releases.apply import apply_config
from tests.support.clients import outcome_of, run, sdk_client, text_of
from tests.support.policy import OPERATOR, key_for, person
from tests.support.upstreams.gitea import gitea

CONFIG = b"""
upstreams:
  gitea:
    openapi: ${GITEA}/swagger.v1.json
    base_url: ${GITEA}/api/v1
    auth: {bearer: "${GITEA_TOKEN}"}
roles:
  reader: {allow: ["*:read"]}
  lead: {allow: ["*"]}
  triager: {allow: ["gitea.issue:*"]}
scenes:
  triage:
    tools: [gitea/issueList*, gitea/issueSearchIssues, gitea/issue*Issue, gitea/issue*Comment, gitea/issue*Label]
"""


def answer(result):
    assert outcome_of(result) == "ok", result
    return json.loads(result["content"][0]["text"])


def test_a_real_gitea_is_imported_from_its_own_document_and_governed(server, tmp_path):
    user = gitea().user()
    environment = {"GITEA": gitea().url, "GITEA_TOKEN": user.token}
    config = read_config(CONFIG, name="toolweir.yaml", environment=environment)
    (report,) = apply_config(actor=OPERATOR, config=config, folder=tmp_path, environment=environment).upstreams
    assert report.tools >= 460 and not report.set_aside and not report.unclassified

    lead, repo = server.client(key_for("lead")), {"owner": user.name, "repo": "sample"}
    answer(lead.call("gitea_createCurrentUserRepo", name="sample"))
    triager = server.client(key_for("triager"), scene="triage")
    assert 10 < len(triager.names()) < 30
    for title in ("First", "Second"):
        number = answer(triager.call("gitea_issueCreateIssue", **repo, title=title, body="Sample."))["number"]
    page = triager.call("gitea_issueListIssues", **repo, limit=1)
    assert len(answer(page)) == 1 and "more follow" in text_of(page) and "x-total-count: 2" in text_of(page)
    answer(triager.call("gitea_issueEditIssue", **repo, index=number, state="closed"))
    assert [issue["title"] for issue in answer(triager.call("gitea_issueListIssues", **repo))] == ["First"]
    assert text_of(triager.call("gitea_issueGetIssue", **repo, index=99)).startswith("HTTP 404")
    file = {"filename": "log.txt", "text": "héllo"}
    attached = answer(lead.call("gitea_issueCreateIssueAttachment", **repo, index=number, attachment=file))
    assert (attached["name"], attached["size"]) == ("log.txt", 6)

    reader = server.client(key_for("reader"))
    reads = reader.tools()
    assert len(reads) > 200 and all(tool["annotations"]["readOnlyHint"] for tool in reads)
    assert "error" in reader.rpc("tools/call", {"name": "gitea_issueCreateIssue", "arguments": {**repo, "title": "x"}})

    async def with_the_official_client():
        async with sdk_client(server.mcp_url, reader.key) as client:
            return len((await client.list_tools()).tools), (await client.call_tool("gitea_repoGet", repo)).is_error

    assert run(with_the_official_client()) == (len(reads), False)

    pending = lead.call("gitea_repoDelete", **repo)
    assert outcome_of(pending) == "approval_pending"
    assert user.api.get(f"repos/{user.name}/sample").status_code == 200
    approve_request(actor=Actor.of(person("reviewer")), approval_id=pending["_meta"]["toolweir/approval"])
    assert outcome_of(lead.call("gitea_repoDelete", **repo)) == "ok"
    assert user.api.get(f"repos/{user.name}/sample").status_code == 404
