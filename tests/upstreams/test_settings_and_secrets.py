import json

import pytest

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.config.export import write_config
from registry.policy.upstreams.variables import conceal
from registry.selectors.releases.draft import draft_snapshot, unpublished
from registry.services.upstreams.targets import target_of
from registry.upstreams.faults import secrets_of
from tests.support.clients import text_of
from tests.support.pages import signed_in, submit, words
from tests.support.policy import connect, key_for, publish, put

URL = "https://tracker.example/mcp"


def cut_out(environment=(), **entry):
    """The upstream's name holds a word that names secrets, and must not count."""
    policy, values = conceal("auth-key", UpstreamPolicy(**entry))
    return secrets_of(target_of("auth-key", policy, {("auth-key", ""): values | dict(environment)}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-API-Version", "2022-11-28"),
        ("X-Repo", "acme/web"),
        ("Accept", "application/vnd.github+json"),
        ("User-Agent", "sample-agent/1.0 (build 7)"),
        ("X-Tenant-Id", "6f1c2a3b-4d5e-4f60-8a7b-9c0d1e2f3a4b"),
        ("X-Since", "2022-11-28"),
        ("JIRA_URL", "https://jira.example.com/rest"),
        ("JIRA_USERNAME", "kim@example.com"),
        ("MEMORY_FILE_PATH", "/srv/memory.json"),
        ("AUTH_MODE", "service-account"),
        ("KEYCLOAK_HOST", "login.example.com"),
    ],
)
def test_a_setting_is_left_in(name, value):
    assert cut_out(url=URL, headers={name: value}) == cut_out(command=["run"], env={name: value}) == []
    assert cut_out(url=f"{URL}?{name}={value}") == []
    assert cut_out({"IT": value}, command=["run", f"--{name}", "${IT}"]) == []


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("Authorization", "Bearer 2022-11-28", "2022-11-28"),
        ("X-Api-Key", "acme/web", "acme/web"),
        ("X-Anything", "correct-horse-battery", "correct-horse-battery"),
        ("X-Anything", "q7Zr2LmX9v/B4nK1p", "q7Zr2LmX9v/B4nK1p"),
        ("X-Session-Id", "plain-looking", "plain-looking"),
        ("X-Repo", "ghp_" + "a1" * 10, "ghp_" + "a1" * 10),
        ("Cookie", "theme=dark; sid=0ddba11-c0ffee", "0ddba11-c0ffee"),
        ("DATABASE_URL", "postgres://app:p%40ssword@db/app", "p@ssword"),
        ("FEED_URL", "https://feed.example/?format=json&key=opensesame", "opensesame"),
        ("MCP_HEADERS", '{"Authorization": "Bearer 0ddba11-c0ffee", "V": "1"}', "0ddba11-c0ffee"),
    ],
)
def test_a_secret_is_cut_out_and_so_is_what_is_in_doubt(name, value, secret):
    assert secret in cut_out(url=URL, headers={name: value})
    assert secret in cut_out(command=["run"], env={name: value})
    assert secret in cut_out({"IT": value}, command=["run", f"--{name}=${{IT}}"])


def test_only_the_secret_parts_of_an_address_or_a_command_are_cut_out():
    url = "https://kim:opensesame@tracker.example/q7Zr2LmX9vB4nK1pQ7zR2/mcp?version=2022-11-28&sig=0ddba11-c0ffee"
    secrets = {"opensesame", "q7Zr2LmX9vB4nK1pQ7zR2", "0ddba11-c0ffee"}
    assert set(cut_out(url=url)) == set(cut_out({"IT": url}, url="${IT}")) == secrets
    assert "opensesame" in cut_out(command=["run", "--region", "eu-west-1", "--api-key", "opensesame"])
    declared = cut_out(command=["run", "--region", "eu-west-1", "--as=kim-lee-1"], secret_names=["--region", "as"])
    assert set(declared) == {"eu-west-1", "kim-lee-1"}


def test_an_admin_says_which_is_which_by_page_or_api_and_the_values_stay_hidden(server, api, upstream):
    row = {"created": "2022-11-28T10:21:00Z", "repo": "acme/web", "flavour": "dark-roast"}
    connect("notes", upstream, headers={"X-API-Version": "2022-11-28", "X-Repo": "acme/web", "X-Flavour": "dark-roast"})
    put("roles", "lead", allow=["*"])
    publish()
    client = server.client(key_for("lead"))

    def echoed():
        return json.loads(text_of(client.call("notes_echo", text=json.dumps(row))))

    assert echoed() == row | {"flavour": "[redacted]"}
    admin = signed_in("admin")
    page = admin.get("/upstreams/notes/secrets/")
    assert "X-Flavour" in words(page) and "As detected: a secret" in page.text
    submit(admin, "/upstreams/notes/secrets/", **{"value:X-Flavour": "setting_names"})
    assert "X-Flavour" in " ".join(unpublished().widenings)
    assert "X-Repo" in str(api.patch("upstreams/notes/", {"secret_names": ["X-Rpeo"]}, 400))
    api.patch("upstreams/notes/", {"secret_names": ["x-flavour"]}, 400)
    assert api.patch("upstreams/notes/", {"secret_names": ["x-repo"]})["setting_names"] == ["X-Flavour"]
    publish()
    assert echoed() == row | {"repo": "[redacted]"}
    exported = write_config(draft_snapshot())
    assert "setting_names" in exported
    assert not any(value in text for value in ("acme/web", "dark-roast") for text in (exported, page.text))
    assert signed_in("editor").get("/upstreams/notes/secrets/").status_code == 403
