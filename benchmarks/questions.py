"""Six everyday questions on real servers, before and after the fixes that Toolweir proposes.

    scripts/with-services --durable --no-redis .venv/bin/python -m benchmarks.questions

Exits 1 if an answer differs, a question takes more than three calls, or all six more than a quarter of the tokens.
"""

import ast
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.rig import sample_servers
from benchmarks.rig.servers import ROOT, TOOLWEIR, output, scratch_database
from tests.support.clients import RawClient, text_of

Ask = Callable[..., str]


@dataclass(frozen=True)
class Question:
    text: str
    server: str
    detail_tool: str
    the_long_way: Callable[[Ask], Any]
    narrowing: dict[str, Any]
    """What an agent adds to the fix's call, from reading the new definition."""
    answer_in: Callable[[list[dict[str, Any]]], Any]


def questions(folder: Path, me: str) -> list[Question]:
    def runbooks(ask: Ask) -> Any:
        names = re.findall(r"\[FILE\] (.+)", ask("files_list_directory", path=f"{folder}/runbooks"))
        return [it for it in names if "Owner: Alice" in ask("files_read_text_file", path=f"{folder}/runbooks/{it}")]

    def commits(ask: Ask) -> Any:
        repo = f"{folder}/repo"
        hashes = re.findall(r"Commit: (\w+)", ask("git_git_log", repo_path=repo, max_count=12))
        return [it for it in hashes if "auth.py" in ask("git_git_show", repo_path=repo, revision=it)]

    def tables(ask: Ask) -> Any:
        names = [row["name"] for row in ast.literal_eval(ask("sqlite_list_tables"))]
        return [it for it in names if "email" in ask("sqlite_describe_table", table_name=it)]

    def totals(ask: Ask) -> Any:
        customers = json.loads(ask("pg_query", sql="SELECT id, name FROM customers ORDER BY id"))
        each = "SELECT SUM(total) AS total FROM orders WHERE customer_id = {id}"
        return {it["name"]: json.loads(ask("pg_query", sql=each.format(**it)))[0]["total"] for it in customers}

    def issues(ask: Ask) -> Any:
        def mine(repo: dict[str, Any]) -> list[str]:
            found = ask("gitea_issueListIssues", owner=repo["owner"]["login"], repo=repo["name"], assigned_by=me)
            return [issue["title"] for issue in json.loads(found)]

        return {repo["name"]: mine(repo) for repo in json.loads(ask("gitea_userCurrentListRepos"))}

    def pulls(ask: Ask) -> Any:
        repo = {"owner": me, "repo": sample_servers.REPOSITORIES[0]}
        numbers = [it["number"] for it in json.loads(ask("gitea_repoListPullRequests", **repo, state="open"))]
        files = {it: json.loads(ask("gitea_repoGetPullRequestFiles", **repo, index=it)) for it in numbers}
        return [it for it in numbers if any(file["filename"].startswith("migrations/") for file in files[it])]

    def column(name: str) -> Callable[[list[dict[str, Any]]], Any]:
        return lambda rows: [row[name] for row in rows]

    return [
        Question("Which runbooks does Alice own?", "filesystem", "files/read_text_file", runbooks,
                 {"contains": "Owner: Alice", "fields": ["name"]}, column("name")),
        Question("Which commits touched auth.py?", "git", "git/git_show", commits,
                 {"contains": "auth.py", "fields": ["Commit", "Message"]}, column("Commit")),
        Question("Which tables hold an email?", "SQLite", "sqlite/describe_table", tables,
                 {"contains": "email", "fields": ["name", "table.name"]}, column("name")),
        Question("Order totals per customer", "PostgreSQL", "pg/query", totals,
                 {"fields": ["name", "detail"]}, lambda rows: {it["name"]: it["detail"][0]["total"] for it in rows}),
        Question("My issues in each repository", "Gitea", "gitea/issueListIssues", issues,
                 {"fields": ["name", "issues.number", "issues.title"]},
                 lambda rows: {row["name"]: [it["title"] for it in row["issues"]] for row in rows}),
        Question("Which pull requests touch migrations?", "Gitea", "gitea/repoGetPullRequestFiles", pulls,
                 {"contains": "migrations/", "fields": ["number", "title", "files.filename"]}, column("number")),
    ]  # fmt: skip


@contextmanager
def toolweir(folder: Path, upstreams: dict[str, Any], secrets: dict[str, str]) -> Iterator[tuple[httpx2.Client, str]]:
    """Its REST API and an agent's key. Two servers give no hints, so their tools are classed as an admin would."""
    reads = {key: {"effect": "read"} for key in ("sqlite/list_tables", "sqlite/describe_table", "pg/query")}
    config = folder / "toolweir.yaml"
    config.write_text(json.dumps({"upstreams": upstreams, "tools": reads, "roles": {"reader": {"allow": ["*:read"]}}}))
    settings = {"TOOLWEIR_DATA_DIR": str(folder / "toolweir"), "DATABASE_URL": "", **secrets}
    output([TOOLWEIR, "apply", str(config)], settings)
    output([TOOLWEIR, "user", "create", "sample-admin", "--group", "admin"], settings)
    token = output([TOOLWEIR, "token", "create", "sample-admin"], settings)
    key = output([TOOLWEIR, "key", "create", "sample-agent", "--role", "reader"], settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    headers, command = {"Authorization": f"Bearer {token}"}, [TOOLWEIR, "serve", "--port", str(port)]
    with (
        (folder / "toolweir.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | settings, cwd=ROOT, stdout=log, stderr=log) as process,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}/api/v1/", headers=headers, timeout=300, trust_env=False
        ) as api,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    api.get("findings/").raise_for_status()
                    break
                time.sleep(0.2)
            yield api, key
        finally:
            process.terminate()


def measure(api: httpx2.Client, key: str, asked: list[Question]) -> list[list[Any]]:
    def session(label: str) -> Ask:
        client = RawClient(str(api.base_url.join("/mcp")), key, headers={"X-Toolweir-Session": label})

        def ask(name: str, /, **arguments: Any) -> str:
            if (result := client.call(name, **arguments)).get("isError"):
                sys.exit(f"{name} failed: {text_of(result)}")
            return str(result["content"][0]["text"])

        return ask

    answers = [question.the_long_way(session(f"{number} before")) for number, question in enumerate(asked)]
    api.post("findings/analyze/").raise_for_status()
    found = {it["tool_keys"][-1]: it for it in api.get("findings/?kind=n_plus_one").json()["results"]}
    for question in asked:
        if not found.get(question.detail_tool, {}).get("fix", {}).get("verified"):
            sys.exit(f"No verified fix for {question.text!r}: {found.get(question.detail_tool)}")
        api.post(f"findings/{found[question.detail_tool]['id']}/fix/").raise_for_status()
    api.post("releases/", json={"digest": api.get("draft/").json()["digest"]}).raise_for_status()

    same = []
    for number, (question, answer) in enumerate(zip(asked, answers, strict=True)):
        call = found[question.detail_tool]["fix"]["call"]
        session(f"{number} whole")(call["name"], **call["arguments"])
        result = session(f"{number} after")(call["name"], **call["arguments"] | question.narrowing)
        data = json.loads(result)
        same.append(bool(answer) and question.answer_in(data["rows"] if isinstance(data, dict) else data) == answer)
    logged = {it["label"]: it for it in api.get("sessions/").json()["results"]}
    return [
        [
            question.text,
            question.server,
            "composite"
            if any(it.startswith("composite/") for it in found[question.detail_tool]["fix"]["edits"])
            else "expand",
            *(logged[f"{number} {when}"]["call_count"] for when in ("before", "after")),
            *(logged[f"{number} {when}"]["result_tokens"] for when in ("before", "whole", "after")),
            same[number],
        ]
        for number, question in enumerate(asked)
    ]


def main() -> None:
    if not os.environ.get("DATABASE_URL", "").startswith("postgres"):
        sys.exit("This needs PostgreSQL. Run it under scripts/with-services --durable --no-redis, or set DATABASE_URL.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolweir-questions-"))).resolve()
        database = stack.enter_context(scratch_database(os.environ["DATABASE_URL"]))
        upstreams, secrets, me = sample_servers.set_up(folder, database)
        rows = measure(*stack.enter_context(toolweir(folder, upstreams, secrets)), questions(folder, me))
    total = ["All six", "", "", *(sum(row[at] for row in rows) for at in range(3, 8)), all(row[8] for row in rows)]
    print(
        "| Question | Server | Fix | Calls | Tokens before | `fix.call` as given | Narrowed | Same answer |\n"
        + "|---" * 8
        + "|"
    )
    for text, server, fix, calls, after, *tokens, is_same in (*rows, total):
        cells = [text, server, fix, f"{calls} → {after}", *(f"{it:,}" for it in tokens), "yes" if is_same else "NO"]
        print(f"| {' | '.join(cells)} |")
    sys.exit(0 if total[8] and max(row[4] for row in rows) <= 3 and 4 * total[7] <= total[5] else 1)


if __name__ == "__main__":
    main()
