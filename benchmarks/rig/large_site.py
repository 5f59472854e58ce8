"""A large sample installation. To fill a database that has its policy: python -m benchmarks.rig.large_site CALLS"""

import json
import os
import random
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import django

TOOLS_IN_EACH, ROLES = 250, 50
CALLS_IN_EACH, TOOLS_IN_A_SESSION, DAYS, PARTITIONS = 20, 5, 30, 16
_VERBS = ["list", "get", "search", "count", "export", "create", "update", "close", "archive", "delete"]
_TOOLS_USED = 100
_RESULT = json.dumps({"content": [{"type": "text", "text": "Sample result. " * 20}]})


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


def policy(folder: Path, teams: int, tools: int) -> dict[str, Any]:
    """Each team has an upstream, whose reads it shares, and a role that also reads two others. One role holds all."""
    config: dict[str, Any] = {"upstreams": {}, "roles": {}, "teams": {}}
    for number in range(teams):
        name, role = f"api{number}", f"role{number}"
        (folder / f"{name}.json").write_text(json.dumps({"tools": definitions(number)[: tools // teams]}))
        allow = [f"{name}:*", *(f"api{(number + step) % teams}:read" for step in (3, 7))] if number else ["*"]
        shares = [{"tools": [f"{name}:read"], "teams": ["*"]}, {"tools": [f"{name}:*"], "roles": ["role0"]}]
        config["upstreams"][name] = {"catalog": f"{name}.json"}
        config["roles"][role] = {"allow": allow, "budget": {"calls": 100_000, "per": "day"}}
        config["teams"][f"team{number}"] = {"upstreams": [name], "roles": [role], "shares": shares}
    return config


def add_agents() -> list[tuple[Any, ...]]:
    """One for each team. Returns a row for each tool that each will use."""
    from registry.policy.teams.sharing import held_by
    from registry.selectors.releases.draft import live_snapshot
    from registry.services.access import Actor
    from registry.services.identity.agents import create_agent

    live, rows = live_snapshot(), []
    for number in range(len(live.teams)):
        agent, _ = create_agent(actor=Actor.operator(), name=f"agent{number}", role=f"role{number}")
        held = list(filter(held_by(live, agent.role), live.tools.values()))
        for place, tool in enumerate(random.Random(number).choices(held, k=_TOOLS_USED)):
            owners = (f"team{number}", live.owners.of_tool(tool.key) or "")
            rows.append((agent.pk, place, agent.name, *owners, tool.name, tool.key, tool.upstream, tool.effect))
    return rows


def add_log(calls: int) -> None:
    """The database makes the rows. On PostgreSQL they fill as many partitions as a log usually has."""
    from django.db import DatabaseError, transaction

    from registry.calllog import partitions
    from registry.calllog.sql import Sql, values_of

    sql, used, sessions = Sql(), add_agents(), calls // CALLS_IN_EACH
    agents, first_agent = len(used) // _TOOLS_USED, used[0][0]
    ago = f"{DAYS * 86400} * (1 - n / {sessions}.0)"
    at = f"datetime('now', (-{ago}) || ' seconds')" if sql.is_sqlite else f"now() - {ago} * interval '1 second'"
    hour = "substr(started_at, 1, 13) || ':00:00'" if sql.is_sqlite else "date_trunc('hour', started_at)"

    def numbers(count: int) -> str:
        return f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count - 1})"

    def rest(number: str, by: int) -> str:
        return f"(({number}) {'%' if sql.is_sqlite else '%%'} {by})"

    if not sql.is_sqlite:
        with suppress(DatabaseError):  # Checking the foreign keys would double the time. It takes a superuser.
            sql.run("SET session_replication_role = replica")
    columns = "agent_id integer, place integer, name text, team text, upstream_team text, tool text, tool_key text"
    sql.run(f"CREATE TEMPORARY TABLE used ({columns}, upstream text, effect text, PRIMARY KEY (agent_id, place))")
    for start in range(0, len(used), 1000):
        text, values = values_of(used[start : start + 1000])
        sql.run(f"INSERT INTO used {text}", *values)
    sql.run(
        f"{numbers(sessions)} INSERT INTO registry_session (source, label, agent_id, person, role, scene, client,"
        " started_at, last_at, analyzed_at, call_count, analyzed_count, error_count, result_tokens)"
        f" SELECT 'inferred', '', {first_agent} + {rest('n', agents)}, '', 'role' || {rest('n', agents)}, '', '',"
        f" {at}, {at}, {at}, {CALLS_IN_EACH}, {CALLS_IN_EACH}, CASE {rest('n + 1', 3)} WHEN 0 THEN 1 ELSE 0 END,"
        f" {60 * CALLS_IN_EACH} FROM numbers ORDER BY n"
    )
    if not sql.is_sqlite:
        sql.run("ANALYZE used, registry_session")
    place, share = (
        rest(f"s.id / {agents} * 7 + {rest('n', TOOLS_IN_A_SESSION)}", _TOOLS_USED),
        sessions // PARTITIONS + 1,
    )
    for start in range(0, sessions, share):
        if start and (found := partitions.partitions()):
            partitions.open_next(found[-1])
        sql.run(
            f"{numbers(CALLS_IN_EACH)} INSERT INTO registry_call (kind, session_id, agent_id, role, release, tool,"
            " tool_key, upstream, effect, arguments, supplied, result, outcome, message, result_tokens, truncated,"
            " started_at, deadline, duration_ms) SELECT 'call', s.id, s.agent_id, s.role, 2, tool, tool_key, upstream,"
            " effect, '{\"id\":' || s.id || '}', '', %s, CASE WHEN n < s.error_count THEN 'error' ELSE 'ok' END, '',"
            " 60, false, s.started_at, s.started_at, 20 FROM registry_session s CROSS JOIN numbers JOIN used"
            f" ON used.agent_id = s.agent_id AND place = {place} WHERE s.id > %s AND s.id <= %s ORDER BY s.id, n",
            *(_RESULT, start, start + share),
        )
    with transaction.atomic():
        sql.run(
            "INSERT INTO registry_usage (hour, agent, role, tool_key, upstream, team, upstream_team, outcome, calls,"
            " result_tokens, duration_ms) SELECT hour, name, role, tool_key, upstream, team, upstream_team, outcome,"
            f" calls, 60 * calls, 20 * calls FROM (SELECT {hour} AS hour, agent_id, role, tool_key, outcome,"
            " count(*) AS calls FROM registry_call GROUP BY 1, 2, 3, 4, 5) AS totals JOIN (SELECT DISTINCT agent_id,"
            " tool_key, name, upstream, team, upstream_team FROM used) AS known USING (agent_id, tool_key) ORDER BY 1"
        )
        sql.run(
            "INSERT INTO registry_tallyprogress (session_id, turn, call_count, last_at, resume_from, provisional)"
            " SELECT id, 1, call_count, last_at, 0, '{}' FROM registry_session"
        )
    if not sql.is_sqlite:
        sql.run("VACUUM ANALYZE")  # As autovacuum would have by now.


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    add_log(int(sys.argv[1]))
