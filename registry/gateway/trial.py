"""The editor's "Try it": a call through the real pipeline, against the draft, made by a person."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from registry.gateway.attempt import Attempt
from registry.gateway.clients.callers import Caller, Person
from registry.gateway.clients.sessions import grouping
from registry.gateway.pipeline import run_call
from registry.gateway.runtime.live import load_live
from registry.gateway.runtime.process import Runtime
from registry.gateway.steps.ending import Ending
from registry.models import Call, Session
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Forbidden, Refused
from registry.policy.findings.proposals import with_edits
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool
from registry.selectors.findings.findings import find_diagnosis
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Ability, Actor
from registry.services.findings.decisions import require_fix


def try_tool(*, actor: Actor, key: str, role: str, arguments: Json, draft: Snapshot | None = None) -> Call:
    """Blocks until the call is logged. `draft` may hold edits that are not saved yet."""
    actor.require(Ability.EDIT)
    draft = draft or draft_snapshot()
    tool = draft.tool(key)
    draft.require("roles", role)
    _require_published_gate(actor, tool)
    live = load_live(draft)
    caller = Caller(role=role, person=Person.of(actor.user) if actor.user else None)
    if key not in live.surface(caller).by_key:
        raise Refused(f"The role {role} does not see {tool.name}, or it is suspended. Pick a role that has it.")
    group = grouping(caller, Session.Source.CONSOLE, f"{role}:{actor.name}", label=f"Tried by {actor.name}")
    attempt = Attempt(live, caller, group, tool.name, arguments)

    runtime = Runtime.serving
    if runtime and live.targets[tool.upstream] == load_live().targets.get(tool.upstream):
        ending = asyncio.run_coroutine_threadsafe(run_call(runtime, attempt), runtime.loop).result()
    else:
        with ThreadPoolExecutor(1) as thread:
            ending = thread.submit(asyncio.run, _run_alone(attempt)).result()
    if ending.call_id is None:
        raise Refused("The call could not be logged. Check the database, and try again.")
    return Call.objects.get(pk=ending.call_id)


def try_fix(*, actor: Actor, finding_id: int, arguments: Json | None = None) -> Call:
    """Makes a finding's logged call again, under the draft with the proposed fix."""
    actor.require(Ability.EDIT)
    require_fix(found := find_diagnosis(finding_id))
    draft, logged = with_edits(found.draft, found.edits), found.example
    if logged is None or draft.tool(logged.tool_key).effect != "read":
        raise Refused("The log has no read on which to try this fix. Add it to the draft, and try it in the editor.")
    arguments = json.loads(logged.arguments) if arguments is None else arguments
    return try_tool(actor=actor, key=logged.tool_key, role=logged.role, arguments=arguments, draft=draft)


def _require_published_gate(actor: Actor, tool: Tool) -> None:
    """Otherwise an editor could switch a gate off in the draft, run the tool, and switch it on again."""
    published = live_snapshot().tools.get(tool.key)
    if published is None or published.gate is None:
        return
    remapped = tool.policy.dry_run != published.policy.dry_run and not actor.can(Ability.ADMINISTER)
    if remapped or not (tool.gate and tool.gate.is_as_strict_as(published.gate)):
        raise Forbidden(f"{published.name} needs approval in the live release. Publish the change before you try it.")


async def _run_alone(attempt: Attempt) -> Ending:
    """With a connection of its own, for an upstream that is not live as it stands."""
    async with Runtime.running(serves=False) as runtime:
        return await run_call(runtime, attempt)
