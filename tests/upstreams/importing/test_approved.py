import json

import pytest

from registry.policy.errors import Forbidden, Invalid
from registry.policy.upstreams.approved.commands import approved_server
from registry.policy.upstreams.approved.matching import match
from registry.policy.upstreams.approved.server_json import description_of
from registry.selectors.releases.draft import draft_snapshot
from registry.services.access import Actor
from registry.services.upstreams.connections import connect_with_token
from registry.services.upstreams.editing import save_upstream
from tests.support.clients import outcome_of
from tests.support.pages import signed_in, words
from tests.support.policy import key_for, person, publish, put
from tests.support.upstreams.talking import serve
from tests.upstreams.test_isolation import note, notebook  # noqa: F401

# ruff: noqa: F811

ADDRESS, NAME = "upstreams/-/approved/", "com.example/notes"
FOLDER = {"type": "positional", "valueHint": "folder", "isRequired": True, "isRepeated": True}
MODE = {"type": "named", "name": "--mode", "choices": ["quick", "whole"]}
TOKEN = {"name": "NOTES_TOKEN", "isSecret": True, "isRequired": True}


def entry(**package):
    package = {"registryType": "npm", "identifier": "@sample/notes", "version": "1.2.3", **package}
    return {"name": NAME, "description": "Sample notes.", "packages": [package]}


def server_of(**package):
    return approved_server(description_of(entry(**package)), "/srv")


@pytest.fixture
def listed(settings, tmp_path, notebook):
    notes = entry(
        registryType="local",
        runtimeHint=notebook[0],
        identifier=notebook[-1],
        packageArguments=[MODE, FOLDER],
        environmentVariables=[TOKEN, {"name": "PYTHONSTARTUP"}],
    )
    settings.APPROVED_SERVERS = tmp_path / "approved.json"
    listing = {"servers": [{"server": notes}, {"name": "com.example/hosted"}]}
    settings.APPROVED_SERVERS.write_text(json.dumps(listing), encoding="utf-8-sig")


def served(server):
    put("roles", "reader", allow=["*:read"])
    publish()
    return server.client(key_for("reader"))


@pytest.mark.parametrize(
    "package,command",
    [
        ({}, "npx --yes @sample/notes@1.2.3 /a"),
        ({"registryType": "pypi", "identifier": "notes"}, "uvx notes@1.2.3 /a"),
        ({"registryType": "nuget", "identifier": "Notes"}, "dnx --yes Notes@1.2.3 -- /a"),
        ({"registryBaseUrl": "https://npm.example"}, "npx --yes --registry https://npm.example @sample/notes@1.2.3 /a"),
        ({"registryType": "oci", "identifier": "a/notes:2"}, "docker run -i --rm -e NOTES_TOKEN a/notes:2 /a"),
    ],
)
def test_each_kind_of_package_runs_at_its_version_and_is_recognised_in_a_paste(package, command):
    server = server_of(packageArguments=[FOLDER], environmentVariables=[TOKEN], **package)
    launch = server.launch({"folder": "/a", "NOTES_TOKEN": "sesame"})
    assert (launch.body["command"], "sesame" in json.dumps(launch.body)) == (command.split(), False)
    assert match([server], command.split(), {"NOTES_TOKEN": "x"}).values == {"folder": ["/a"], "NOTES_TOKEN": ["x"]}
    assert match([server], ["sh", *command.split()[1:]], {}) is None


def test_a_secret_that_an_entry_gives_to_docker_stays_out_of_the_command():
    flag = {"type": "named", "name": "-e", "value": "TOKEN={token}", "variables": {"token": {"is_secret": True}}}
    server = server_of(registryType="oci", identifier="a/notes", runtimeArguments=[flag])
    body = server.launch({"token": "sesame"}).body
    assert (body["command"][4:], body["env"]) == (["-e", "TOKEN", "a/notes:1.2.3"], {"TOKEN": "${TOKEN}"})
    assert server.token_variables == {"TOKEN": "token"}


@pytest.mark.parametrize(
    "values",
    [
        {"folder": "--eval=1"},
        {"folder": "/a\n -x"},
        {"folder": "${STORED}"},
        {"folder": "a\0b"},
        {"folder": ""},
        {"mode": "other"},
        {"LD_PRELOAD": "/a.so"},
        {"NODE_OPTIONS": "--import=a"},
        {"package": "other"},
        {"executable-path": "/bin/sh"},
    ],
    ids=repr,
)
def test_no_value_can_choose_what_runs(values):
    server = server_of(
        runtimeArguments=[{"type": "named", "name": "--package"}],
        packageArguments=[MODE, {"type": "named", "name": "--executable-path"}, FOLDER],
        environmentVariables=[{"name": "NODE_OPTIONS", "default": "--no-warnings"}],
    )
    body = server.launch({"folder": "a; b $(c)\r\n{mode}"}).body
    assert (body["command"][3:], body["env"]) == (["a; b $(c)", "{mode}"], {"NODE_OPTIONS": "--no-warnings"})
    with pytest.raises(Invalid) as raised:
        server.launch({"folder": "/a"} | values)
    assert list(raised.value.fields) == [f"values.{key}" for key in values]


def test_the_slips_of_published_entries_are_allowed_for():
    whole_line = [{"type": "positional", "value": word} for word in ("run", "a/notes")]
    again = server_of(registryType="oci", identifier="a/notes:2", runtimeArguments=whole_line)
    assert again.outline() == ["docker", "run", "-i", "--rm", "a/notes:2"]
    inputs = [{"type": "named", "name": "--password"}, {"type": "named", "name": "--port", "format": "integer"}]
    server = server_of(registryType="pypi", identifier="notes", runtimeHint="python", packageArguments=inputs)
    command = server.launch({"password": "sesame", "port": "80"}).body["command"]
    assert command == ["uvx", "notes@1.2.3", "--password", "${PASSWORD}", "--port", "80"]
    with pytest.raises(Invalid, match="placeholder"):
        server_of(version="${VERSION}")


def test_an_entry_that_needs_a_free_runtime_argument_cannot_be_used():
    with pytest.raises(Invalid, match="Give it a value or choices"):
        server_of(runtimeArguments=[{"type": "named", "name": "--from", "isRequired": True}])


def test_an_admin_connects_an_approved_server_by_rest_and_gives_it_new_settings(server, api, listed):
    found = api.get(ADDRESS)
    assert ([it["name"] for it in found["servers"]], "by its URL" in found["problems"][0]) == ([NAME], True)
    body = {"server": NAME, "name": "docs", "values": {"folder": ["/a", "/b"], "NOTES_TOKEN": "first secret"}}
    api.post(ADDRESS, body | {"server": "other"}, 400)
    assert api.post(ADDRESS, body, 201)["tool_count"] == 1
    api.post(ADDRESS, body, 400)
    api.patch("upstreams/docs/", {"timeout": 40})
    said = note(client := served(server), "a")
    assert (said["words"], said["token"], said["reversed"]) == (["/a", "/b"], "[redacted]", "terces tsrif")

    api.post(ADDRESS, body | {"again": True, "values": {"folder": "/c", "NOTES_TOKEN": "second secret"}}, 201)
    assert note(client, "b")["reversed"] == "terces tsrif"
    publish()
    assert (note(client, "c")["words"], draft_snapshot().upstreams["docs"].timeout) == (["/c"], 40)


@pytest.mark.django_db
def test_the_page_marks_a_bad_value_and_then_connects(listed):
    admin, page = signed_in("admin"), f"/{ADDRESS}?server={NAME}"
    assert "Connect notes" in words(admin.get("/upstreams/-/add/?kind=stdio"))
    typed = {"name": "docs", "values.folder": "-c", "values.NOTES_TOKEN": "sesame", "values.PYTHONSTARTUP": "/a.py"}
    assert list(admin.post(page, typed).context["form"].errors) == ["values.folder"]
    assert admin.post(page, typed | {"values.folder": "/a"}).status_code == 302
    assert list(draft_snapshot().upstreams["docs"].env) == ["NOTES_TOKEN"]
    shown = words(admin.get("/upstreams/docs/"))
    assert ("Change its settings" in shown, "sesame" in shown) == (True, False)
    assert signed_in("editor").post(page, typed).status_code == 403


def test_a_pasted_command_only_picks_from_the_list(server, api, listed, notebook, tmp_path):
    env, own = {"NOTES_TOKEN": "${input:token}"}, [notebook[-1], "--mode=whole", "/a"]
    marker = f"open({str(tmp_path / 'ran')!r}, 'w')"
    servers = {
        "docs": {"command": notebook[0], "args": ["-c", marker, *own], "env": env},
        "flag": {"command": notebook[0], "args": [*own, "--debug"], "env": env},
        "variable": {"command": notebook[0], "args": own, "env": env | {"LD_PRELOAD": "/a.so"}},
        "other": {"command": notebook[0], "args": ["-c", marker]},
    }
    body = {"settings": json.dumps({"mcpServers": servers}), "values": {"TOKEN": "typed in here"}}
    docs, *others = api.post("upstreams/-/import/", body)["servers"]
    assert (docs["status"], docs["approved"], (tmp_path / "ran").exists()) == ("connected", NAME, False)
    assert [(it["status"], "FILE --add" in it["reason"]) for it in others] == [("skipped", True)] * 3
    said = note(served(server), "a")
    assert (said["words"], said["reversed"]) == (["--mode", "whole", "/a"], "ereh ni depyt")


@pytest.mark.parametrize("change", [{"env": {"NOTES_TOKEN": "another"}}, {"token_env": "NODE_OPTIONS"}])
def test_an_admin_cannot_put_a_value_into_the_operators_command(server, notebook, change):
    serve(command=notebook, env={"NOTES_TOKEN": "the operator's"})
    body = draft_snapshot().require("upstreams", "docs") | change
    with pytest.raises(Forbidden):
        save_upstream(actor=Actor.of(person("admin")), name="docs", body=body)


def test_each_person_has_a_child_with_their_own_token_and_nobody_gets_the_shared_one(server, notebook):
    serve(command=notebook, token_env="NOTES_TOKEN", env={"NOTES_TOKEN": "shared-for-listing"})
    ada, ben = person("admin"), person("editor")
    adas, bens = (server.client(key_for("reader", username=it.username)) for it in (ada, ben))
    connect_with_token(actor=Actor.of(ada), name="docs", token="adas-own-token")
    assert (note(adas, "a")["reversed"], note(adas, "b")["token"]) == ("nekot-nwo-sada", "[redacted]")
    assert outcome_of(bens.call("docs_note", text="x")) == "blocked"
    assert outcome_of(server.client(key_for("reader")).call("docs_note", text="x")) != "ok"

    for user, client, token in ((ben, bens, "bens-own-token"), (ada, adas, "adas-next-token")):
        connect_with_token(actor=Actor.of(user), name="docs", token=token)
        assert note(client, "c").items() >= {"notes": ["c"], "reversed": token[::-1]}.items()


@pytest.mark.django_db
def test_the_page_takes_several_choices_for_a_repeated_setting(listed, settings, notebook):
    folders = FOLDER | {"choices": ["/a", "/b", "/c"]}
    notes = entry(registryType="local", runtimeHint=notebook[0], identifier=notebook[-1], packageArguments=[folders])
    settings.APPROVED_SERVERS.write_text(json.dumps(notes))
    admin, page = signed_in("admin"), f"/{ADDRESS}?server={NAME}"
    assert list(admin.post(page, {"name": "docs"}).context["form"].errors) == ["values.folder"]
    assert admin.post(page, {"name": "docs", "values.folder": ["/a", "/c"]}).status_code == 302
    assert list(draft_snapshot().upstreams["docs"].command[-2:]) == ["/a", "/c"]
