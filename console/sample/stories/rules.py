"""An assistant is kept to its folder, tables, hosts, recipients and project, and tries each boundary once."""

import sys
from pathlib import Path
from typing import Any

from console.sample import office, setup
from console.sample.stage import Stage
from registry.services.access import Actor
from registry.services.upstreams.editing import save_upstream

_AGENT, _ROLE = "sample-office-bot", "office-assistant"


def _rule(tool: str, condition: dict[str, Any], **more: str) -> dict[str, Any]:
    return {"tools": [tool], "roles": [_ROLE], "require": [condition], **more}


_RULES = {
    "support-folder": _rule("office/read_file", {"argument": "path", "within": "/srv/support"}),
    "only-orders": _rule(
        "office/query", {"argument": "sql", "sql": "read_only", "dialect": "sqlite", "tables": "orders"}
    ),
    "own-sites": _rule("office/fetch_page", {"argument": "url", "hosts": "*.example.com"}, mode="observe"),
    "outside-mail": _rule("office/send_mail", {"argument": "to", "matches": "*@example.com"}, action="confirm"),
    "own-tasks": _rule("tracker/list_tasks", {"argument": "assignee", "is_caller": "name"}),
    "small-pages": _rule(
        "tracker/search_tasks", {"cel": "!has(args.limit) || args.limit <= 10"}, message="Ask for ten tasks at most."
    ),
    "website-project": {"tools": ["tracker/list_tasks"], "roles": [_ROLE], "set": {"project": "WEB"}},
}


def _connect() -> None:
    command = [Path(sys.executable).name, "-m", "console.sample.office"]
    save_upstream(actor=Actor.operator(), name="office", body={"command": command}, create=True)
    setup.list_tools("office", office.server)


async def play(stage: Stage) -> None:
    await stage.run(_connect)
    await stage.edit(
        by="sample-ada",
        note="Connect the office, and keep its assistant within bounds",
        tools={"office/*": {"permission": "office:use"}},
        roles={
            _ROLE: {
                "description": "Answers customers, within the rules.",
                "allow": ["office:use", "tracker/list_tasks", "tracker/search_tasks"],
            }
        },
        rules=_RULES,
    )
    await stage.add_agent(_AGENT, _ROLE, "sample-ben")
    async with stage.session(_AGENT, "Answer a question about a refund") as agent:
        for path in ("/srv/support/faq.md", "/srv/support/../finance/forecast.md"):
            await agent.result("office_read_file", path=path)
        for sql in ("select sum(total) from orders", "select * from orders, salaries", "delete from orders"):
            await agent.result("office_query", sql=sql)
        for url in ("https://help.example.com/refunds", "https://example.org/refunds"):
            await agent.result("office_fetch_page", url=url)
        for assignee in ("sample-ben", "sample-ada"):
            await agent.call("list_tasks", assignee=assignee, limit=3)
        await agent.call("search_tasks", query="checkout", limit=50)
        for address in ("sample-ben@example.com", "sample-customer@example.org"):
            await agent.result("office_send_mail", to=[address], text="Sample: refunds take five days.")
