"""Five real servers, filled with made-up sample data for `benchmarks.questions`."""

import base64
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.rig.servers import ROOT
from tests.support.upstreams import real_servers
from tests.support.upstreams.gitea import gitea

REPOSITORIES = ("shop", "billing", "search", "mailer", "ledger", "catalog", "docs")
_TOPICS = (
    "backup",
    "cache",
    "certificates",
    "deploy",
    "disk",
    "dns",
    "failover",
    "paging",
    "queue",
    "rollback",
    "scaling",
    "upgrade",
)
_TABLES = {
    "customers": "id integer primary key, name text, email text, country text",
    "orders": "id integer primary key, customer_id integer, total numeric, placed text, status text",
    "order_items": "order_id integer, sku text, quantity integer",
    "products": "sku text primary key, title text, price numeric, category text",
    "suppliers": "id integer primary key, name text, contact_email text",
    "warehouses": "id integer primary key, city text, capacity integer",
    "staff": "id integer primary key, name text, email text, manager_id integer",
    "jobs": "id integer primary key, state text, progress integer",
}


def set_up(folder: Path, database_url: str) -> tuple[dict[str, Any], dict[str, str], str]:
    """The upstreams' entries, the secrets that they name, and the Gitea user's name."""
    _runbooks(folder / "runbooks")
    _repository(folder / "repo")
    _databases(folder / "shop.db", database_url)
    me = _gitea()
    # These two are archived and need older SDKs, so each is installed by itself.
    uv, node = str(ROOT / "scripts" / "uv"), real_servers.filesystem(folder)[0]
    tools = real_servers.TOOLS
    if not (sqlite := tools / "sqlite-server" / "bin" / "mcp-server-sqlite").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", sqlite.parents[1]], check=True)
        packages = ["mcp-server-sqlite==2025.4.25", "mcp<2"]
        subprocess.run([uv, "pip", "install", "--quiet", "--python", sqlite.with_name("python"), *packages], check=True)
    if not (postgres := tools / "postgres-server" / "node_modules" / ".bin" / "mcp-server-postgres").exists():
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(postgres.parents[2])]
        path = f"{Path(node).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            [*install, "@modelcontextprotocol/server-postgres@0.6.2"], check=True, env=os.environ | {"PATH": path}
        )
    upstreams = {
        "files": {"command": real_servers.filesystem(folder)},
        "git": {"command": real_servers.git(folder / "repo")},
        "sqlite": {"command": [str(sqlite), "--db-path", str(folder / "shop.db")]},
        "pg": {"command": [node, str(postgres.resolve()), "${SHOP_DATABASE}"]},
        "gitea": {"openapi": gitea().document_url, "base_url": gitea().base_url, "auth": {"bearer": "${GITEA_TOKEN}"}},
    }
    return upstreams, {"SHOP_DATABASE": database_url, "GITEA_TOKEN": me.token}, me.name


def _runbooks(folder: Path) -> None:
    folder.mkdir()
    for number, topic in enumerate(_TOPICS):
        steps = (
            f"Open the {topic} dashboard.",
            f"Drain traffic and wait {number + 2} minutes.",
            "Tell the on-call channel.",
        )
        owner = ("Alice", "Bob", "Carol")[number % 3]
        head = f"# Sample runbook: {topic}\n\nOwner: {owner}\nReviewed: 2026-03-{number + 10}\n\n"
        (folder / f"{topic}.md").write_text(head + "".join(f"{at}. {step}\n" for at, step in enumerate(steps, 1)))


def _repository(folder: Path) -> None:
    git = ["git", "-C", str(folder), "-c", "user.name=Sample Author", "-c", "user.email=sample@example.com"]
    folder.mkdir()
    subprocess.run([*git, "init", "--quiet"], check=True)
    for number, topic in enumerate(_TOPICS):
        with (folder / ("auth.py", "cart.py", "search.py")[number % 3]).open("a") as file:
            file.write(f"def {topic}():\n    return {number}\n")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", f"Add {topic}"], check=True)


def _databases(file: Path, url: str) -> None:
    statements = [f"CREATE TABLE {name} ({columns})" for name, columns in _TABLES.items()]
    statements += [f"INSERT INTO customers (id, name) VALUES ({n}, 'Sample customer {n}')" for n in range(1, 9)]
    statements += [
        f"INSERT INTO orders (id, customer_id, total) VALUES ({n}, {n % 8 + 1}, {n * 7.25})" for n in range(40)
    ]
    with closing(sqlite3.connect(file)) as lite, psycopg.connect(url) as postgres:
        for statement in statements:
            lite.execute(statement)
            postgres.execute(statement.encode())
        lite.commit()


def _gitea() -> Any:
    me = gitea().user()

    def post(address: str, **body: Any) -> None:
        me.api.post(address, json=body).raise_for_status()

    for number, name in enumerate(REPOSITORIES):
        post("user/repos", name=name, auto_init=number == 0, default_branch="main")
        for at, topic in enumerate(_TOPICS[number : number + 3]):
            post(f"repos/{me.name}/{name}/issues", title=f"Sample issue: {topic}", assignees=[me.name] * (at != 1))
    repo = f"repos/{me.name}/{REPOSITORIES[0]}"
    for number in range(16):
        path = f"migrations/{number:04}_sample.sql" if number % 5 == 0 else f"src/sample_{number}.py"
        post(f"{repo}/contents/{path}", content=base64.b64encode(b"sample\n").decode(), new_branch=f"change-{number}")
        post(f"{repo}/pulls", head=f"change-{number}", base="main", title=f"Sample change {number}")
    return me
