import shlex

import pytest

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.upstreams.variables import conceal, expand

RANDOM = "q7Zr2LmX9vB4nK1pT6wY8s"


@pytest.mark.parametrize(
    "written,shown",
    [
        ("--api-key hunter2 --verbose", "--api-key @ --verbose"),
        ("--key pw", "--key @"),
        ("--access-token=hunter2", "--access-token=@"),
        ("-e GITHUB_TOKEN=hunter2 image", "-e GITHUB_TOKEN=@ image"),
        ("postgresql://app:hunter2@db/app", "postgresql://@@db/app"),
        ("postgresql://${USER}:hunter2@db/app", "postgresql://${USER}:@@db/app"),
        ("--header 'Authorization: Bearer hunter2'", "--header Authorization: @"),
        ("'https://example.com/sse?key=hunter2&a=${A}'", "https://example.com/sse?key=@&a=${A}"),
        (f"https://example.com/s/{RANDOM}/mcp", "https://example.com/s/@/mcp"),
        ("ghp_sampleSampleSampleSample", "@"),
        (RANDOM, "@"),
    ],
)
def test_a_secret_in_a_command_is_hidden_and_the_rest_stays_readable(written, shown):
    command = ("server", *shlex.split(written))
    hidden, values = conceal("up", UpstreamPolicy(command=command))
    assert " ".join(hidden.command[1:]).replace("${UP_SECRET}", "@") == shown
    kept = {"USER": "${USER}", "A": "${A}"}
    assert tuple(expand(word, values | kept) for word in hidden.command) == command
    assert conceal("up", hidden) == (hidden, {})


@pytest.mark.parametrize(
    "written",
    [
        "npx -y @modelcontextprotocol/server-filesystem@2026.1.14 docs",
        f"uvx mcp-server-git --repository /srv/{RANDOM}/repo",
        "server --token-file /run/token --max-tokens 4000 --no-auth docs --auth --port 80",
        "server --token ${TOKEN} --password=${PW} 'Authorization: Bearer ${TOKEN}' postgres://app:${PW}@db/app",
        f"docker run -i -e GITHUB_TOKEN image@sha256:{'a1' * 32}",
    ],
)
def test_an_ordinary_command_is_left_as_written(written):
    policy = UpstreamPolicy(command=shlex.split(written))
    assert conceal("up", policy) == (policy, {})


def test_a_literal_beside_a_reference_or_in_a_path_is_hidden_too():
    url = f"https://${{USER}}:hunter2@example.com/{RANDOM}/mcp?team=${{TEAM}}&api_key=hunter3"
    hidden, _ = conceal("up", UpstreamPolicy(url=url, headers={"Cookie": "team=${TEAM}; session_token=hunter4"}))
    assert "hunter" not in hidden.model_dump_json()
    assert RANDOM not in hidden.url
    assert "@example.com/" in hidden.url
