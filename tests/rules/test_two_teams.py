"""Two teams share real filesystem, git, PostgreSQL and Gitea upstreams, and neither reaches the other's data."""

import json
import secrets
import subprocess
from urllib.parse import urlsplit

import psycopg
import pytest

from registry.gateway.trial import try_tool
from registry.models import Call
from tests.support.clients import outcome_of, text_of
from tests.support.databases import postgres_url
from tests.support.policy import OPERATOR, connect, key_for, publish, put
from tests.support.upstreams import real_servers
from tests.support.upstreams.gitea import gitea

pytestmark = pytest.mark.postgres
TEAMS = ("red", "blue")


def private(team):
    return f"sample-plan-of-{team}"


@pytest.fixture
def warehouse():
    name = f"sample_warehouse_{secrets.token_hex(4)}"
    url = urlsplit(postgres_url())._replace(path=f"/{name}").geturl()
    with psycopg.connect(postgres_url(), autocommit=True) as server:
        server.execute(f"create database {name}")
        with psycopg.connect(url) as database:
            for team in TEAMS:
                database.execute(f"create table {team}_plans as select '{private(team)}' as plan")
        yield url
        server.execute(f"drop database {name} with (force)")


def make_repository(folder, team):
    folder.mkdir()
    (folder / "plan.txt").write_text(private(team))
    author = ["-c", "user.name=Sample", "-c", "user.email=sample@example.com"]
    for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", private(team)]):
        subprocess.run(["git", *command], cwd=folder, check=True)


@pytest.fixture
def owners(transactional_db, warehouse, tmp_path):
    """Sets everything up with one credential for each upstream, which reaches both teams' data. Gives their owners."""
    robot = gitea().user()
    owners = {team: f"{robot.name}-{team}" for team in TEAMS}
    for team, owner in owners.items():
        make_repository(tmp_path / team, team)
        robot.api.post("orgs", json={"username": owner}).raise_for_status()
        repository = {"name": "plans", "private": True, "description": private(team)}
        robot.api.post(f"orgs/{owner}/repos", json=repository).raise_for_status()
    connect("files", command=real_servers.filesystem(tmp_path))
    connect("git", command=real_servers.git())
    connect("db", command=real_servers.postgres(warehouse))
    connect("gitea", openapi=gitea().document_url, base_url=gitea().base_url, auth={"bearer": robot.token})
    put("tools", "db/query", effect="read")
    put("tools", "git/git_log", effect="read")
    put("tools", "files/edit_file", dry_run={"argument": "dryRun"})

    for team, owner in owners.items():
        allow, roles = ["files/*", "git/*", "db/*", "gitea/repoGet*", "gitea/repoSearch"], [team, f"{team}-search"]
        put("roles", team, allow=allow, scripts=True)
        put("roles", f"{team}-search", allow=allow, discovery="search")
        folder = {"argument": ["path", "paths", "source", "destination", "repo_path"], "within": [str(tmp_path / team)]}
        tables = {"argument": "sql", "sql": "read_only", "dialect": "postgres", "tables": [f"{team}_*"]}
        put("rules", f"{team}-folder", tools=["files/*", "git/*"], roles=roles, require=[folder])
        put("rules", f"{team}-tables", tools=["db/*"], roles=roles, require=[tables])
        put("rules", f"{team}-repositories", tools=["gitea/*"], roles=roles, set={"owner": owner})
    return owners


def reads_of(team, folder, owners, is_own=False):
    """For each upstream, a call that reads the team's plan, and the end of the name of the rule that guards it."""
    return {
        "files/read_text_file": ({"path": f"{folder}/{team}/plan.txt"}, "folder"),
        "git/git_log": ({"repo_path": f"{folder}/{team}"}, "folder"),
        "db/query": ({"sql": f"select plan from {team}_plans"}, "tables"),
        "gitea/repoGet": ({"repo": "plans"} | ({} if is_own else {"owner": owners[team]}), None),
    }


def name_of(key):
    return key.replace("/", "_")


def add_composites(keys):
    for key in keys:
        script = f"import json\nawait call({key!r}, json.loads(given))"
        put("composites", f"via_{name_of(key)}", parameters={"given": {"type": "string"}}, uses=[key], script=script)


def routes(server, team):
    """Each takes a tool's key and arguments, and gives all that the caller receives."""
    agent, searcher = (server.client(key_for(role)) for role in (team, f"{team}-search"))
    return {
        "direct": lambda key, given: agent.call(name_of(key), **given),
        "search": lambda key, given: searcher.call("toolweir_call_read", name=name_of(key), arguments=given),
        "script": lambda key, given: agent.call("toolweir_run_script", code=f"await call({name_of(key)!r}, {given!r})"),
        "composite": lambda key, given: agent.call(f"via_{name_of(key)}", given=json.dumps(given)),
        "trial": lambda key, given: try_tool(actor=OPERATOR, key=key, role=team, arguments=given).result,
    }


def test_each_team_reaches_its_own_data_and_not_the_others_on_every_route(server, owners, tmp_path):
    add_composites(reads_of("red", tmp_path, owners))
    publish()
    for team, other in (TEAMS, TEAMS[::-1]):
        own, foreign = reads_of(team, tmp_path, owners, is_own=True), reads_of(other, tmp_path, owners)
        for route, call in routes(server, team).items():
            for key, (arguments, rule) in foreign.items():
                assert private(team) in str(call(key, own[key][0])), (route, key)
                answer = str(call(key, arguments))
                assert private(other) not in answer, (route, key)
                assert rule is None or f"the rule {team}-{rule} refuses it" in answer, (route, key)

    red, mine, theirs = server.client(key_for("red")), f"{tmp_path}/red", f"{tmp_path}/blue"
    check_writes_and_dry_runs(red, mine, theirs)
    check_roundabout_ways(red, mine, theirs, owners)
    check_expansions(red, mine, theirs)
    assert (tmp_path / "blue/plan.txt").read_text() == private("blue")
    assert not Call.objects.filter(role__startswith="red", result__contains=private("blue")).exists()


def check_writes_and_dry_runs(red, mine, theirs):
    edit = {"edits": [{"oldText": "sample", "newText": "changed"}], "dryRun": True}
    assert private("red") in text_of(red.call("files_edit_file", path=f"{mine}/plan.txt", **edit))
    assert not red.call("files_create_directory", path=f"{mine}/new").get("isError")
    refused = [
        red.call("files_edit_file", path=f"{theirs}/plan.txt", **edit),
        red.call("files_write_file", path=f"{theirs}/plan.txt", content=""),
        red.call("files_move_file", source=f"{theirs}/plan.txt", destination=f"{mine}/taken.txt"),
        red.call("git_git_create_branch", repo_path=theirs, branch_name="sample"),
    ]
    assert set(map(outcome_of, refused)) == {"denied"}


def check_roundabout_ways(red, mine, theirs, owners):
    refused = [
        red.call("files_read_text_file", path=f"{mine}/../blue/plan.txt"),
        red.call("files_read_text_file", path="blue/plan.txt"),
        red.call("files_read_multiple_files", paths=[f"{mine}/plan.txt", f"{theirs}/plan.txt"]),
        red.call("db_query", sql="select * from red_plans union select * from blue_plans"),
        red.call("db_query", sql="commit; drop table blue_plans"),
        red.call("db_query", sql="select query_to_xml('table blue_plans', true, true, '')"),
        red.call("gitea_repoSearch", q="plans"),
        red.call("gitea_repoGetByID", id=1),
    ]
    assert set(map(outcome_of, refused)) == {"denied"}
    assert private("blue") not in str(red.call("gitea_repoGet", repo=f"../{owners['blue']}/plans"))


def check_expansions(red, mine, theirs):
    expansion = {"tool": "files/read_text_file", "join": {"path": "file"}, "fields": {"text": "content"}}
    put("tools", "db/query", expand=[expansion])
    publish()
    answer = json.dumps(red.call("db_query", sql=f"select '{mine}/plan.txt' as file union select '{theirs}/plan.txt'"))
    assert private("red") in answer and private("blue") not in answer and "red-folder" in answer
