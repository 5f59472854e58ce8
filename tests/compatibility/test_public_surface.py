"""A release's commands, flags, settings, config keys, REST operations and fields, and entry points are all still here.

Its console addresses and metrics are tried on its sample installation, in test_stored_data.py.
"""

import json
import re
import subprocess
import sys
from functools import cache

import pytest

from tests.compatibility.samples import RELEASES, assert_none, is_excused, losses, lost_tools, recorded
from tests.compatibility.surface import fields, read_surface
from tests.support.command import toolweir
from tests.support.processes import ROOT, Installation

each_release = pytest.mark.parametrize("release", RELEASES)
today = cache(lambda: read_surface(ROOT))


def breaks(old, new):
    offered = set(old["offers"])
    demands = [it for it in set(new["demands"]) - set(old["demands"]) if it.rpartition(": ")[0] in offered]
    lost = [it for it in offered - set(new["offers"]) if not is_excused(it)]
    return sorted([f"lost: {it}" for it in lost] + [f"now required: {it}" for it in demands])


@each_release
def test_all_that_was_offered_is_still_offered_and_nothing_more_is_required(release):
    assert_none(breaks(json.loads(recorded(release, "surface.json")), today()))


@each_release
def test_the_commands_in_its_image_compose_file_and_examples_still_start(release, tmp_path):
    programs = {"celery": [sys.executable, "-m", "celery"], "python": [sys.executable]}
    commands = [line.split() for line in json.loads(recorded(release, "surface.json"))["entry_points"]]
    assert {words[0] for words in commands} == {"toolweir", *programs}
    with Installation(tmp_path, migrated=False, env={"CELERY_BROKER_URL": "memory://"}) as site:
        for program, *arguments in commands:
            if program == "toolweir":
                assert "Usage" in toolweir(*arguments, "--help").stdout
                continue
            command = [*programs[program], *arguments, "--help"]
            done = subprocess.run(command, env=site.env, cwd=tmp_path, capture_output=True, text=True)
            assert (done.returncode, done.stderr, bool(re.match("Usage", done.stdout))) == (0, "", True), command


def surface_of(schema):
    facts = list(fields(schema, schema, "config roles.*", given=True))
    return {kind: [fact for of, fact in facts if of == kind] for kind in ("offers", "demands")}


@pytest.mark.parametrize(
    "change,found",
    [
        ({"properties": {"mode": {"enum": ["a", "b", "c"], "default": "a"}, "new": {"required": ["x"]}}}, []),
        ({"properties": {"mode": {"enum": ["a"], "default": "a"}}}, ['lost: config roles.*.mode may be "b"']),
        ({"properties": {"mode": {"enum": ["a", "b"], "default": "b"}}}, ['lost: config roles.*.mode defaults to "a"']),
        ({"required": ["mode"]}, ["now required: config roles.*: mode"]),
    ],
)
def test_an_addition_to_the_surface_passes_and_a_loss_does_not(change, found):
    old = {"properties": {"mode": {"enum": ["a", "b"], "default": "a"}}}
    assert breaks(surface_of(old), surface_of(old | change)) == found


def test_an_addition_to_the_data_passes_and_a_loss_does_not():
    old = {"rows": [{"a": 1, "b": None}]}
    assert losses(old, {"rows": [{"a": 1, "b": None, "c": 2}], "more": 1}, "") == []
    assert losses(old, {"rows": [{"a": 2}]}, "") == ["/rows/0/a was 1 and is 2", "/rows/0/b is gone"]
    assert losses(old, {"rows": [{"a": 2}]}, "", values=False) == ["/rows/0/b is gone"]
    assert losses(old, {"rows": []}, "")
    one, two, ours = ({"name": name} for name in ("one", "two", "toolweir_new"))
    assert lost_tools([one, two], [one, two, ours], "bot") == []
    assert all(lost_tools(*pair, "bot") for pair in (([one, two], [two, one]), ([one], [one, two]), ([one], [])))
