import posixpath
import random
from urllib.parse import unquote, urlsplit

import pytest

from registry.policy.config.sections import InvalidEntry, clean
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases.diff import Diff
from registry.policy.resources.access import find, grants
from registry.policy.text.jsontext import dumps


def policy(allow=("*:read",), deny=(), scene=("*",), other=None, **settings):
    entries = {
        ("upstreams", "docs"): {"url": "http://docs.test/", **settings},
        ("roles", "r"): {"allow": allow, "deny": deny},
        ("scenes", "s"): {"tools": scene},
    } | ({("upstreams", "other"): {"url": "http://other.test/", **other}} if other else {})
    return Snapshot({address: dumps(clean(address[0], body)) for address, body in entries.items()})


def reads(snapshot, uri):
    return find(snapshot, grants(snapshot, "r", ["s"], "resources"), f"toolweir://docs/{uri}") is not None


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"allow": ["docs:read"]}, "ab"),
        ({"allow": ["DOCS.resources:read"]}, "ab"),
        ({"allow": ["docs/*"]}, "ab"),
        ({"allow": ["docs/resources/x://a"]}, "a"),
        ({"allow": ["docs:write", "docs.prompts:read", "docs/prompts/*", "docs/*a", "other/*"]}, ""),
        ({"deny": ["*.resources:*"]}, ""),
        ({"deny": ["docs/*a"]}, "b"),
        ({"scene": ["docs/list_*"]}, ""),
        ({"scene": ["*/resources/*b"]}, "b"),
        ({"resources": "x://b"}, "b"),
        ({"resources": False, "allow": ["*", "docs/resources/*"]}, ""),
    ],
)
def test_the_upstream_the_role_and_the_scene_must_all_agree(rules, expected):
    snapshot = policy(**{"resources": True, **rules})
    assert "".join(name for name in "ab" if reads(snapshot, f"x://{name}")) == expected


def test_no_spelling_of_a_uri_leads_a_lenient_file_server_to_a_hidden_file():
    snapshot = policy(resources=["file:///docs/*.md"], deny=["docs/resources/file:///docs/pay.md"])
    pieces = ["/", "/", "..", ".", "%2e", "%252e", "%2F", "\\", "%5c", "?", "#", "%3F", " ", "\t", "\uff0e"]
    pieces += ["pay.md", "PAY.md", "%70ay.md", "a.md", "keys", ".md"]
    chance, allowed = random.Random(5), 0
    for _ in range(8000):
        uri = "file:///docs/" + "".join(chance.choices(pieces, k=chance.randint(1, 5)))
        if reads(snapshot, uri):
            allowed += 1
            opened = posixpath.normpath(unquote(unquote(urlsplit(uri).path)).replace("\\", "/")).lower()
            assert (opened[:6], opened[-3:], opened == "/docs/pay.md") == ("/docs/", ".md", False), uri
    assert allowed > 500


def test_publishing_names_each_widening_and_no_narrowing():
    narrow, wide = (
        policy(resources="x://a/*", deny=["docs/*pay*"], isolated=True),
        policy(resources=True, relay="Sampling"),
    )
    assert Diff(policy(), narrow).widenings == ["Role r gains resources of docs: those matching x://a/*, except *pay*."]
    assert Diff(narrow, wide).widenings == [
        "Role r gains resources of docs: all.",
        "docs may now reach agents' clients with sampling.",
        "docs is no longer isolated: agents will share its state.",
    ]
    assert Diff(wide, narrow).widenings == []
    scenes = Diff(policy(prompts=True, scene=["docs/get"]), policy(prompts=True, scene=["docs/prompts/a*"]))
    assert scenes.widenings == ["Role r in scene s gains prompts of docs: those matching a*."]
    assert scenes.warnings == []


def test_settings_that_cannot_work_are_refused_or_warned_of():
    both = {"prefix": "", "resources": True}
    assert (
        "resources of docs and other could not be told apart"
        in Diff(Snapshot(), policy(other=both, **both)).blockers[0]
    )
    assert "Make it isolated" in Diff(Snapshot(), policy(transport="sse", relay=["sampling"])).warnings[0]
    for body in ({"catalog": "a.json", "prompts": True}, {"url": "http://a.test/", "relay": ["gossip"]}):
        with pytest.raises(InvalidEntry):
            clean("upstreams", body)
