import asyncio
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from console.sample.setup import set_up
from console.sample.tracker.sample_data import ADA, stamp, start_of_week
from console.sample.tracker.server import build_server
from console.sample.tracker.store import Store
from registry.models import Offer
from registry.services.upstreams.sync import sync_upstream
from tests.support.policy import OPERATOR


@pytest.fixture
def call(tmp_path):
    server = build_server(Store(tmp_path / "tracker.sqlite3"))

    async def call_tool(name, arguments):
        async with Client(server) as client:
            return await client.call_tool(name, {"workspace": "main", **arguments})

    return lambda name, **arguments: asyncio.run(call_tool(name, arguments))


def test_it_serves_on_stdio_and_keeps_its_data_between_starts(tmp_path):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "console.sample.tracker", "--data", str(tmp_path / "tracker.sqlite3")]
    )

    async def submit():
        async with Client(command) as client:
            arguments = {"workspace": "main", "actor": ADA, "project": "WEB", "title": "New"}
            return (await client.call_tool("submit_task", arguments)).structured_content["id"]

    assert [asyncio.run(submit()), asyncio.run(submit())] == [151, 152]


def test_the_demo_pins_what_the_tracker_really_lists(db, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    set_up(tmp_path)
    offers = list(Offer.objects.order_by("key").values_list("key", "change", "definition"))
    assert not sync_upstream(actor=OPERATOR, name="tracker").error
    assert list(Offer.objects.order_by("key").values_list("key", "change", "definition")) == offers


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database, but worth keeping.")
    command = [sys.executable, "-m", "console.sample.tracker", "--data", notes]

    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert (result.returncode, "cannot hold the tracker" in result.stderr) == (2, True)
    assert notes.read_text() == "Not a database, but worth keeping."


def test_only_the_history_tells_what_was_closed_last_week(call):
    dump = json.loads(call("debug_dump").content[0].text)
    monday = start_of_week(datetime.now(UTC))
    start, end = stamp(monday - timedelta(weeks=1)), stamp(monday)

    closed = {
        e["task"] for e in dump["events"] if (e["action"], e["actor"]) == ("closed", ADA) and start <= e["at"] < end
    }
    listed = call("list_tasks", status="closed", assignee=ADA, limit=100).structured_content["tasks"]

    assert len(closed) > 30
    assert {task["id"] for task in listed if start <= task["updatedAt"] < end} != closed
    assert max(event["at"] for event in dump["events"]) <= stamp(datetime.now(UTC))


def test_pages_cover_every_task_once(call):
    first = call("list_tasks", limit=100).structured_content
    second = call("list_tasks", limit=100, offset=first["nextOffset"]).structured_content

    assert sorted(task["id"] for task in first["tasks"] + second["tasks"]) == list(range(1, 151))
    assert second["nextOffset"] is None


def test_a_task_can_be_drafted_changed_found_closed_and_reopened(call):
    task = call("save_draft", actor=ADA, project="OPS", title="Rotate 100% of the keys").structured_content["id"]
    call("update_task", actor=ADA, id=task, status="open")
    call("add_comment", actor="sample-ben", id=task, text="Soon")
    call("close_task", actor=ADA, id=task)
    call("reopen_task", actor=ADA, id=task)

    events = call("get_task_history", id=task).structured_content["events"]
    assert [event["action"] for event in events] == ["created", "updated", "commented", "closed", "reopened"]
    assert [found["id"] for found in call("search_tasks", query="100%").structured_content["tasks"]] == [task]


def test_a_write_by_an_unknown_user_changes_nothing(call):
    result = call("submit_task", actor="nobody", project="WEB", title="New")

    assert result.is_error
    assert call("list_tasks").structured_content["total"] == 150


def test_a_dry_run_deletes_nothing(call):
    call("delete_task", id=1, dry_run=True)
    assert not call("get_task", id=1).is_error

    call("delete_task", id=1)
    assert "Task 1 not found" in call("get_task", id=1).content[0].text


def test_a_bulk_delete_removes_what_its_preview_showed(call):
    arguments = {"project": "WEB", "updated_before": "2999-01-01"}

    previewed = call("preview_bulk_delete", **arguments).structured_content["taskIds"]

    assert previewed
    assert call("bulk_delete_tasks", **arguments).structured_content["taskIds"] == previewed
    assert call("list_tasks").structured_content["total"] == 150 - len(previewed)


def test_a_logged_expense_is_listed_first(call):
    call("log_expense", actor=ADA, project="APP", amount=19.99, note="Cable")

    assert json.loads(call("list_expenses", project="APP").content[0].text)[0]["amount"] == 19.99
