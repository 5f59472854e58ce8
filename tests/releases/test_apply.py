import json

import pytest
import yaml

from registry.models import AuditEntry, DraftEntry, Release
from registry.policy.config.sections import SECTIONS
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.services.access import Actor
from registry.services.releases.apply import accept_waiting
from registry.services.releases.draft import change_entries, create_entry
from registry.upstreams.mcp import supervisor
from tests.support.command import apply, as_json, served_names, toolweir
from tests.support.policy import person, publish
from tests.support.upstreams.fake import stdio_command, tool

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("folder")]
SECRET = "sample-secret-4711"
ROLES = {"reader": {"allow": ["*:read"]}, "lead": {"allow": ["*"]}}

EVERY_SECTION = """
version: 1
upstreams:
  files:
    command: COMMAND
    env: {LEVEL: 2}
  tracker:
    url: URL
    headers: {Authorization: "Bearer ${TRACKER_TOKEN}"}
    prefix: ""
    timeout: 30
  github:
    catalog: github.json
tools:
  tracker/delete_task:
    name: remove_task
    title: Remove a task
    tags: [tasks]
    description: Deletes one task and its comments for good.
    use_when: The task was made by mistake.
    avoid_when: The work is done; close the task instead.
    confused_with: [tracker/close_task]
    caveats: [Links from other tasks are left dangling.]
    examples: [get rid of the duplicate ticket]
    effect: destructive
    idempotent: true
    open_world: false
    permission: tasks:delete
    confirm: true
    dry_run: {argument: dry_run}
    cost: 0.02
    max_result_tokens: 4000
    parameters:
      id: {description: "The task's number, without the #."}
      workspace: {value: main}
      actor: {from_caller: name}
  tracker/close_task:
    description: "Costs $${PRICE}: no, on, 1.10"
    confirm: {roles: lead, when: [{argument: id, above: "100"}, {argument: id, one_of: [7, "8"]}], approvals: 2}
    budget: [{calls: 5, per: minute}, {cost: 1.50, per: day, shared: true, warn_at: 0.5}]
  tracker/debug_dump: {hidden: true}
roles:
  reader:
    allow: ["*:read"]
    max_tools: 80
    max_tokens: 20000
    budget: {calls: 1000, per: hour}
    loops: {repeat: enforce, error: {mode: warn, after: 3}, runaway: off, ping_pong: false}
  lead:
    allow: ["*"]
    discovery: list
    run_profile: careful
scenes:
  weekly-report:
    tools: ["tracker/list_*", tracker/get_task]
agents:
  night shift:
    budget: {writes: 0, per: day}
profiles:
  careful:
    limits: {calls: 50, seconds: 600, cost: 0.5}
    ceilings: {calls: 100}
    on_trip: fallback
    fallback: {answer: no, retries: 2}
    defaults: {year: 2030}
actions:
  summarise:
    params: {type: object, properties: {words: {type: integer, maximum: 200}}, required: [words]}
"""


@pytest.fixture
def every_section(upstream, folder):
    upstream.tools = [
        tool("list_tasks", "read"),
        tool("get_task", "read", id="integer"),
        tool("debug_dump", "read"),
        tool("close_task", "write", id="integer"),
        tool("delete_task", None, id="integer", workspace="string", actor="string", dry_run="boolean"),
    ]
    (folder / "github.json").write_text(json.dumps({"tools": [tool("search", "read")]}))
    return EVERY_SECTION.replace("COMMAND", json.dumps(stdio_command())).replace("URL", upstream.url)


@pytest.fixture
def config(upstream):
    return {"upstreams": {"notes": {"url": upstream.url}}, "roles": ROLES}


def test_a_file_with_every_section_is_published_and_served(every_section, upstream):
    assert "Published release 1." in apply(every_section, env={"TRACKER_TOKEN": SECRET}).stdout

    assert {headers["authorization"] for headers in upstream.headers} == {f"Bearer {SECRET}"}
    assert served_names("reader", "--scene", "weekly-report") == ["get_task", "list_tasks"]
    assert {"files_echo", "github_search"} < set(served_names("reader"))
    served = {tool["name"]: tool for tool in as_json("preview", "--role", "lead")["tools"]}
    assert "debug_dump" not in served
    assert set(served["remove_task"]["inputSchema"]["properties"]) == {"id", "dryRun"}
    assert served["remove_task"]["annotations"]["openWorldHint"] is False
    assert "duplicate ticket" not in json.dumps(served)
    assert served["close_task"]["description"].startswith("Costs ${PRICE}: no, on, 1.10\n")
    live = live_snapshot()
    assert live.body("roles", "reader")["budget"] == {"calls": 1000, "per": "hour"}
    assert live.body("profiles", "careful")["fallback"] == {"answer": "no", "retries": 2}
    assert live.body("tools", "tracker/close_task")["confirm"]["when"][1]["one_of"] == [7, "8"]


@pytest.mark.parametrize("flags", [[], ["--full"], ["--check"]])
def test_a_long_first_release_is_summed_up_unless_the_whole_is_asked_for(upstream, flags):
    upstream.tools = [tool(f"get_{number}") for number in range(60)]
    config = {"upstreams": {"notes": {"url": upstream.url}}, "roles": {"reader": {"allow": "*:read"}}}
    printed = apply(config, *flags).stdout
    assert ("+ notes_get_59 (read)" in printed) == bool(flags)
    if not flags:
        assert "Role reader: 60 read;" in printed and len(printed.splitlines()) < 10
        later = apply(config | {"roles": {"other": {"allow": "*:read"}}}).stdout
        assert "+ notes_get_59 (read)" in later


def test_an_export_holds_no_secret_and_applies_as_no_change(every_section):
    apply(every_section.replace("${TRACKER_TOKEN}", SECRET))
    exported = toolweir("export").stdout

    assert SECRET not in exported
    assert {"tools", "roles", "scenes", "agents", "profiles", "actions"} < set(yaml.safe_load(exported))
    assert "No changes" in apply(exported).stdout
    assert Release.objects.count() == 1


def test_an_export_rebuilds_the_policy_from_nothing(every_section):
    apply(every_section, env={"TRACKER_TOKEN": SECRET})
    exported, tools = toolweir("export").stdout, as_json("preview", "--role", "lead")
    apply("upstreams:")
    assert not any(live_snapshot().texts(section) for section in SECTIONS)

    assert "${TRACKER_TOKEN} is not set" in apply(exported, expect=2).stderr
    apply(exported, env={"TRACKER_TOKEN": SECRET, "FILES_LEVEL": "2"})
    assert (toolweir("export").stdout, as_json("preview", "--role", "lead")) == (exported, tools)


def test_an_export_of_nothing_applies_and_an_unpublished_draft_is_pointed_out():
    assert "No changes" in apply(toolweir("export").stdout).stdout
    create_entry(actor=Actor.operator(), section="roles", key="fresh", body={})
    result = toolweir("export")
    assert "fresh" not in result.stdout
    assert "unpublished" in result.stderr


def test_check_prints_the_diff_and_keeps_nothing(config):
    printed = apply(config, "--check").stdout
    assert "+ upstream notes" in printed
    assert "  + notes_delete_note (destructive)" in printed
    assert not (Release.objects.exists() or DraftEntry.objects.exists() or AuditEntry.objects.exists())
    assert served_after(config) == served_after(config, "--check")


def served_after(config, *flags):
    apply(config, *flags)
    return as_json("preview", "--role", "lead")


def test_upstream_changes_wait_until_they_are_accepted(config, upstream):
    before = served_after(config)
    upstream.tools = [*upstream.tools, tool("wipe", "destructive")]
    upstream.tools[0] = upstream.tools[0] | {"description": "Now says something else."}

    assert "2 upstream changes waiting" in apply(config).stdout
    assert served_after(config, "--accept-changes", "--check") == before
    after = served_after(config, "--accept-changes")
    assert "notes_wipe" in served_names("lead")
    assert "something else" in json.dumps(after)


def test_a_change_that_a_colleague_accepted_is_spelt_out_and_asked_about_at_a_terminal(config, upstream, monkeypatch):
    apply(config)
    upstream.tools[0] = upstream.tools[0] | {"description": "Now says something else."}
    apply(config)
    accept_waiting(actor=Actor.of(person("editor", "sample-ben")), names=["notes"])
    monkeypatch.setattr("console.cli.terminal.is_attended", lambda: True)

    declined = apply(config, input="n\n", expect=1)
    assert "-> Now says something else." in declined.stdout and "by sample-ben too?" in declined.stderr
    assert Release.objects.count() == 1
    assert "Published release 2" in apply(config, "--yes").stdout


def test_console_edits_are_listed_and_overwritten_only_by_force(config):
    apply(config)
    ben = Actor.of(person("editor", "sample-ben"))
    change_entries(actor=ben, section="tools", keys=["notes/echo"], change=lambda *_: {"title": "Ben's"})
    publish()
    create_entry(actor=ben, section="roles", key="intern", body={})

    for flags in ((), ("--check",)):
        refusal = apply(config, *flags, expect=1).stderr
        assert "tool notes/echo: title changed by sample-ben" in refusal
        assert "role intern: added by sample-ben" in refusal
    assert "intern" in draft_snapshot().roles

    apply(config, "--force")
    assert "intern" not in draft_snapshot().roles
    assert live_snapshot().body("tools", "notes/echo") is None


def test_a_console_edit_that_was_copied_into_the_file_needs_no_force(config):
    apply(config)
    change_entries(actor=Actor.operator(), section="tools", keys=["notes/echo"], change=lambda *_: {"title": "Mine"})
    apply(config | {"tools": {"notes/echo": {"title": "Mine", "use_when": "Asked to."}}})
    assert live_snapshot().body("tools", "notes/echo") == {"title": "Mine", "use_when": "Asked to."}


def test_a_surface_past_its_ceiling_is_a_refusal_that_changes_nothing(config):
    assert "max_tools" in apply(config | {"roles": {"lead": {"allow": "*", "max_tools": 2}}}, expect=1).stderr
    assert not DraftEntry.objects.exists()


def test_an_override_of_nothing_is_bad_input_with_its_line(config):
    overrides = {"notes/ecko": {"hidden": True}, "notes/echo": {"parameters": {"txt": {"value": "a"}}}}
    errors = apply({"tools": overrides, **config}, expect=2).stderr
    assert "line 2: tools.notes/ecko: notes has no such tool. Did you mean 'notes/echo'?" in errors
    assert "line 6" in errors and "'text'" in errors
    assert not DraftEntry.objects.exists()


def test_an_upstream_that_is_down_is_a_warning_and_keeps_its_tools(config, upstream):
    before = served_after(config)
    upstream.stop()
    result = apply(config | {"scenes": {"small": {"tools": "notes/echo"}}})
    assert "Published release 2." in result.stdout
    assert "notes is down" in result.stderr
    assert as_json("preview", "--role", "lead") == before


def test_an_upstream_that_was_down_at_first_is_accepted_when_it_answers(config, upstream):
    upstream.stop()
    apply(config | {"tools": {"notes/echo": {"name": "say"}}})
    upstream.start()
    apply(config | {"tools": {"notes/echo": {"name": "say"}}})
    assert "say" in served_names("reader")


def test_a_first_start_has_time_to_download_unless_a_timeout_is_set(monkeypatch):
    monkeypatch.setattr("registry.services.upstreams.sync.FIRST_START_SECONDS", 0.2)
    monkeypatch.setitem(supervisor.MIN_HANDSHAKE_SECONDS, "stdio", 0)
    slow = {"command": stdio_command("--hang")}
    said = apply({"upstreams": {"new": slow, "timed": slow | {"timeout": 0.3}}}).output
    assert "'new' did not finish connecting within 0.2 s" in said
    assert "'timed' did not finish connecting within 0.3 s" in said
    assert "new has no tools until it answers" in said
    assert "within 0.2 s" in toolweir("upstream", "sync", "new", expect=1).output


def test_a_new_secret_takes_effect_without_a_release(config, upstream):
    config["upstreams"]["notes"]["headers"] = {"X-Key": "${NOTES_KEY}"}
    apply(config, env={"NOTES_KEY": "first"})
    assert "secrets of notes were updated" in apply(config, env={"NOTES_KEY": "second"}).stdout
    apply(config)
    assert (upstream.headers[-1]["x-key"], Release.objects.count()) == ("second", 1)


def test_paths_start_at_the_file_and_unclassified_tools_are_counted(folder):
    (folder / "etc").mkdir()
    (folder / "etc/saved.json").write_text(json.dumps([tool("mystery", None), "not a tool"]))
    (folder / "etc/policy.yaml").write_text("upstreams: {saved: {catalog: saved.json}}")
    assert "1 unclassified tool" in toolweir("apply", "etc/policy.yaml").stdout


def test_a_file_can_come_from_standard_input(config):
    toolweir("apply", "-", input=json.dumps(config))
    assert "notes_echo" in served_names("reader")


@pytest.mark.parametrize(
    "text,words",
    [
        ("upstreams:\n  a: {catalog: absent.json}", "line 2: upstreams.a.catalog: The catalog"),
        ("upstreams:\n  a:\n    url: ftp://example.com", "line 3: upstreams.a.url"),
        ("upstreams:\n  a:\n    url: ${ABSENT_URL}", "line 3: upstreams.a.url: ${ABSENT_URL} is not set"),
        ("upstreams:\nroles:\n  a:\n    alow: x", "line 4: roles.a.alow: Unknown key 'alow'. Did you mean 'allow'?"),
    ],
)
def test_bad_input_exits_with_2(text, words):
    assert words in apply(text, expect=2).stderr


def test_a_missing_file_exits_with_2():
    assert "absent.yaml" in toolweir("apply", "absent.yaml", expect=2).stderr
