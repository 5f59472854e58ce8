"""Fills the database that the environment names: python -m benchmarks.large_site policy|log"""

import json
import os
import random
import sys
from collections import Counter
from datetime import timedelta

import django

UPSTREAMS, TOOLS_IN_EACH, ROLES = 19, 250, 50
SESSIONS, CALLS_IN_EACH, TOOLS_IN_A_SESSION, DAYS = 50_000, 20, 5, 30
_VERBS = ["list", "get", "search", "count", "export", "create", "update", "close", "archive", "delete"]


def definitions(seed: int) -> list[dict[str, object]]:
    dice = random.Random(seed)
    words = ["".join(dice.choice("bdfgklmnprstv") + dice.choice("aeiou") for _ in range(3)) for _ in range(400)]

    def sentence(length: int) -> str:
        return " ".join(dice.sample(words, length)).capitalize() + "."

    return [
        {
            "name": f"{verb}_{noun}",
            "description": f"{verb.capitalize()} {noun}. {sentence(20)}",
            "inputSchema": {
                "type": "object",
                "properties": {name: {"type": "string", "description": sentence(8)} for name in dice.sample(words, 4)},
            },
            "annotations": {"readOnlyHint": index < 5, "destructiveHint": verb == "delete"},
        }
        for noun in sorted(set(words))[: TOOLS_IN_EACH // len(_VERBS)]
        for index, verb in enumerate(_VERBS)
    ]


def add_policy() -> None:
    """Beside the benchmark's own upstream and role. One role holds everything; the others, three upstreams each."""
    from registry.services.access import Actor
    from registry.services.identity.agents import create_agent
    from registry.services.releases.draft import create_entry
    from registry.services.releases.publishing import publish_release
    from registry.services.upstreams.sync import upload_catalog

    actor = Actor.operator()
    for number in range(UPSTREAMS):
        data = json.dumps({"tools": definitions(number)}).encode()
        upload_catalog(actor=actor, name=f"api{number}", data=data, body={"catalog": "sample.json"}, create=True)
    for number in range(ROLES - 1):
        allow = [f"api{(number + step) % UPSTREAMS}:{'read' if number % 2 else '*'}" for step in (0, 3, 7)]
        body = {"allow": allow if number else ["*"], "budget": {"calls": 100_000, "per": "day"}}
        create_entry(actor=actor, section="roles", key=f"role{number}", body=body)
    publish_release(actor=actor, reviewed=None)
    for number in range(ROLES - 1):
        create_agent(actor=actor, name=f"agent{number}", role=f"role{number}")


def add_log() -> None:
    from django.db import connection, transaction
    from django.utils import timezone

    from registry.models import Agent, Session, Usage
    from registry.policy.tools.surface import surface
    from registry.selectors.releases.draft import live_snapshot

    dice, now, live = random.Random(0), timezone.now(), live_snapshot()
    agents = list(Agent.objects.filter(name__startswith="agent"))
    held = {it.role: [served.tool for served in surface(live, it.role).listed][:100] for it in agents}
    result = json.dumps({"content": [{"type": "text", "text": "Sample result. " * 20}]})
    columns = "kind, session_id, agent_id, role, release, tool, tool_key, upstream, effect, arguments, supplied, result"
    columns += ", outcome, message, result_tokens, truncated, started_at, deadline, duration_ms"
    insert = f"INSERT INTO registry_call ({columns}) VALUES ({', '.join(['%s'] * 19)})"
    usage: Counter[tuple[object, ...]] = Counter()
    with transaction.atomic(), connection.cursor() as cursor:
        for number in range(SESSIONS):
            agent, at = dice.choice(agents), now - timedelta(days=DAYS * (1 - number / SESSIONS))
            tools = dice.choices(dice.sample(held[agent.role], TOOLS_IN_A_SESSION), k=CALLS_IN_EACH)
            outcomes = dice.choices(["ok", "error"], [98, 2], k=CALLS_IN_EACH)
            counts = {"call_count": len(tools), "analyzed_count": len(tools), "error_count": outcomes.count("error")}
            session = Session.objects.create(
                source="inferred", agent=agent, role=agent.role, started_at=at, last_at=at, analyzed_at=now, **counts
            )
            start, time = ["call", session.pk, agent.pk, agent.role, 2], connection.ops.adapt_datetimefield_value(at)
            rows = []
            for tool, outcome in zip(tools, outcomes, strict=True):
                what = [tool.name, tool.key, tool.upstream, tool.effect, f'{{"id":{number}}}', "", result]
                rows.append([*start, *what, outcome, "", 60, False, time, time, 20.0])
                usage[at.replace(minute=0, second=0, microsecond=0), agent.name, agent.role, tool.key, outcome] += 1
            cursor.executemany(insert, rows)
        names = ("hour", "agent", "role", "tool_key", "outcome")
        totals = (
            Usage(**dict(zip(names, key, strict=True)), calls=calls, result_tokens=60 * calls, duration_ms=20 * calls)
            for key, calls in usage.items()
        )
        Usage.objects.bulk_create(totals, 500)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    {"policy": add_policy, "log": add_log}[sys.argv[1]]()
