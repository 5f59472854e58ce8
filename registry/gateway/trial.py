"""The editor's "Try it": a call through the real pipeline, against the draft, made by a person."""

from registry.gateway.attempt import Attempt
from registry.gateway.clients.callers import Caller, Person
from registry.gateway.clients.sessions import grouping
from registry.gateway.pipeline import run_call
from registry.gateway.runtime.live import load_live
from registry.gateway.runtime.process import Runtime
from registry.models import Call, Session
from registry.policy.approvals.gates import DRY_RUN
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Forbidden, Refused
from registry.policy.findings.fixes.proposals import with_edits
from registry.policy.releases.trials import eased_guard, eased_rule, reached_by, widenings_in_reach, with_live_metering
from registry.policy.teams.sharing import in_reach_of
from registry.policy.text.jsontext import Json
from registry.policy.tools.tool import Tool
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.teams.owners import owners
from registry.services.access import Ability, Actor
from registry.services.findings.decisions import own_diagnosis, require_fix


def try_tool(*, actor: Actor, key: str, role: str, arguments: Json, draft: Snapshot | None = None) -> Call:
    """Blocks until the call is logged. `draft` may hold edits that are not saved yet."""
    actor.require_somewhere(Ability.EDIT)
    draft = draft or draft_snapshot()
    tool = draft.tool(key)
    draft.require("roles", role)
    published, reached = live_snapshot(), reached_by(draft, tool)
    _require_own(actor, published, draft, role, reached)
    is_live = draft.digest == published.digest
    live = load_live(None if is_live else with_live_metering(published, draft, role, reached))
    caller = Caller(role=role, person=Person.of(actor.user) if actor.user else None)
    if key not in live.surface(caller).by_key:
        raise Refused(f"The role {role} does not see {tool.name}, or it is suspended. Pick a role that has it.")
    _require_what_is_live(actor, published, draft, role, reached)
    _require_no_run(published, role, tool, arguments)
    group = grouping(caller, Session.Source.CONSOLE, f"{role}:{actor.name}", label=f"Tried by {actor.name}")
    attempt = Attempt(live, caller, group, tool.name, arguments)

    # An upstream that is not live as it stands gets a connection of its own.
    in_force = live.targets if is_live else load_live().targets
    alone = any(live.targets.get(it.upstream) != in_force.get(it.upstream) for it in reached)
    ending = Runtime.run_blocking(lambda runtime: run_call(runtime, attempt), alone=alone)
    if ending.call_id is None:
        raise Refused("The call could not be logged. Check the database, and try again.")
    return actor.reader.opened([Call.objects.get(pk=ending.call_id)])[0]


def try_fix(*, actor: Actor, finding_id: int, arguments: Json | None = None) -> Call:
    """Makes the one call that replaces the sighted ones, or else the logged call, under the draft with the fix."""
    require_fix(found := own_diagnosis(actor, finding_id))
    draft, logged = with_edits(found.draft, found.edits), found.example
    if logged is None or draft.tool(logged.tool_key).effect != "read":
        raise Refused("The log has no read on which to try this fix. Add it to the draft, and try it in the editor.")
    key, usual = found.trial
    arguments = usual if arguments is None else arguments
    return try_tool(actor=actor, key=key, role=logged.role, arguments=arguments, draft=draft)


def _require_own(actor: Actor, published: Snapshot, draft: Snapshot, role: str, tools: list[Tool]) -> None:
    """The role and the tool are theirs. What the tool calls in turn may be another's, as that is live and shared."""
    if actor.can(Ability.EDIT):
        return
    known, reaches = owners().reading(draft), in_reach_of(published, role)
    actor.require(Ability.EDIT, known.of_role(role))
    for tool in tools:
        if tool is tools[0] or published.tools.get(tool.key) is not tool or not reaches(tool):
            actor.require(Ability.EDIT, known.of_tool(tool.key))


def _require_what_is_live(actor: Actor, published: Snapshot, draft: Snapshot, role: str, tools: list[Tool]) -> None:
    eased = eased_guard(published, tools, may_map_dry_runs=actor.can_over(Ability.ADMINISTER, "tools", tools[0].key))
    if eased := eased or eased_rule(published, draft, role, tools):
        raise Forbidden(f"{eased} Publish the change before you try it.")
    is_their_own_decision = actor.can_over(Ability.PUBLISH, "roles", role) and not published.second_person
    if not is_their_own_decision and (widenings := widenings_in_reach(published, draft, role, tools)):
        raise Forbidden(
            f"Nothing was called: the draft widens access, which a second person must approve. {' '.join(widenings)} "
            "Have it published first, or try the live release."
        )


def _require_no_run(published: Snapshot, role: str, tool: Tool, arguments: Json) -> None:
    """A run bounds what such a role may change, and a trial has none."""
    changes_things = tool.effect != "read" and not (tool.policy.dry_run and arguments.get(DRY_RUN))
    if changes_things and role in published.roles and published.roles[role].require_run:
        raise Forbidden(f"The role {role} may change things only inside a run. Pick another role.")
