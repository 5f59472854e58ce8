"""How long replaying 100,000 logged calls takes: python -m benchmarks.replay"""

import json
import os
import random
import resource
import tempfile
import time
from datetime import timedelta
from typing import Any

import django

CALLS, AGENTS = 100_000, 50
SHARES = {"read": 45, "write": 15, "fetch": 20, "send": 10, "query": 10}
PARAMETERS = {"read": ["path"], "write": ["path", "text"], "fetch": ["url"], "send": ["to", "text"], "query": ["sql"]}
DRAFTS: dict[str, dict[str, dict[str, Any]]] = {
    "one rule, on 15% of the calls": {
        "folder": {"tools": ["it/write"], "require": [{"argument": "path", "within": ["/srv/0", "/srv/1"]}]}
    },
    "folders, hosts and a sequence, on 90%": {
        "reads": {"tools": ["it/read"], "require": [{"argument": "path", "within": ["/srv/0", "/srv/1"]}]},
        "hosts": {"tools": ["it/fetch"], "require": [{"argument": "url", "hosts": ["*.example.com"]}]},
        "mail": {"tools": ["it/send"], "after": ["it/fetch", "it/read"], "after_minutes": 10, "action": "confirm"},
    },
    "those, and SQL on the last 10%, no two statements alike": {
        "sql": {"tools": ["it/query"], "require": [{"argument": "sql", "sql": "read_only", "tables": ["t0", "t1"]}]}
    },
}


def arguments(tool: str, number: int) -> str:
    place = number % 3
    values = {
        "path": f"/srv/{place}/notes/{number}.md",
        "text": f"Sample text {number}. " * 10,
        "url": f"https://docs.example.{'com' if place else 'org'}/{number}",
        "to": f"sample-{number}@example.com",
        "sql": f"SELECT id, total FROM t{place} WHERE customer = {number} ORDER BY total DESC LIMIT 20",
    }
    return json.dumps({name: values[name] for name in PARAMETERS[tool]})


def fill() -> None:
    from django.utils import timezone

    from registry.models import Call, Session
    from registry.services.access import Actor
    from registry.services.identity.agents import create_agent
    from registry.services.releases.draft import create_entry
    from registry.services.releases.publishing import publish_release
    from registry.services.upstreams.sync import upload_catalog

    actor, dice, now = Actor.operator(), random.Random(0), timezone.now()
    tools = [
        {
            "name": name,
            "inputSchema": {"type": "object", "properties": {it: {"type": "string"} for it in parameters}},
            "annotations": {"readOnlyHint": "text" not in parameters, "destructiveHint": False},
        }
        for name, parameters in PARAMETERS.items()
    ]
    upload_catalog(actor=actor, name="it", data=json.dumps(tools).encode(), body={"catalog": "it.json"}, create=True)
    create_entry(actor=actor, section="roles", key="all", body={"allow": ["*"]})
    publish_release(actor=actor, reviewed=None)
    agents = [create_agent(actor=actor, name=f"agent{number}", role="all")[0] for number in range(AGENTS)]
    sessions = [Session.objects.create(agent=it, role="all", started_at=now, last_at=now) for it in agents]
    same = {"role": "all", "outcome": "ok", "deadline": now, "result": json.dumps("Sample result. " * 60)}
    for start in range(0, CALLS, 1000):
        calls = []
        for number, tool in enumerate(dice.choices(list(SHARES), list(SHARES.values()), k=1000), start):
            session, at = dice.choice(sessions), now - timedelta(days=6) * (1 - number / CALLS)
            own = {"tool": f"it_{tool}", "tool_key": f"it/{tool}", "arguments": arguments(tool, number)}
            calls.append(Call(session_id=session.pk, agent_id=session.agent_id, started_at=at, **own, **same))
        Call.objects.bulk_create(calls)


def main() -> None:
    from django.core.management import call_command

    from registry.models import Call
    from registry.selectors.releases.impact import impact_of
    from registry.selectors.releases.review import review_draft
    from registry.services.access import Actor
    from registry.services.releases.draft import create_entry

    call_command("migrate", verbosity=0)
    fill()
    start = time.process_time()
    for call in Call.objects.defer("result").iterator():
        json.loads(call.arguments)
    reading = time.process_time() - start
    print(f"Only reading {CALLS:,} calls through the ORM: {reading:.1f} s of CPU")
    for title, rules in DRAFTS.items():
        for name, body in rules.items():
            create_entry(actor=Actor.operator(), section="rules", key=name, body=body)
        start = time.process_time()
        impact = impact_of(review_draft().diff, 7)
        spent, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        assert impact.calls == CALLS and impact.changed
        print(f"{title}: {spent:.1f} s, {spent / reading:.1f} times that; peak {peak} MB\n  {impact.summary[0]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="toolweir-replay-") as folder:
        os.environ |= {"DJANGO_SETTINGS_MODULE": "console.settings", "TOOLWEIR_DATA_DIR": folder, "DATABASE_URL": ""}
        django.setup()
        main()
