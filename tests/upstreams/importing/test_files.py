import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.config.export import write_config
from registry.policy.config.file import read_config
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import Invalid
from registry.policy.text.jsontext import dumps
from registry.policy.upstreams.importing.servers import read_settings
from registry.policy.upstreams.variables import expand

URL = "https://example.com/mcp"
RANDOM = "q8Zr2Lx0Vb7Nw4Kd9Tm1"
VS_CODE = """// Sample settings
{
  "inputs": [{"type": "promptString", "id": "api-token", "password": true,},],
  "servers": {
    /* "old": {"url": "https://example.com/old"}, */
    "tracker": {"type": "http", "url": "https://example.com/a//b,]", // not a comment
      "headers": {"Authorization": "Bearer ${input:api-token}"},
    },
    "files": {"command": "npx", "args": ["${workspaceFolder}${/}Größen", "${userHome}", 1.10],
      "env": {"A": "${env:B}"}},
  },
}
"""


def read(settings, **options):
    text = json.dumps(settings) if isinstance(settings, dict) else settings
    return read_settings(text.encode() if isinstance(text, str) else text, **options)


def bodies(settings, **options):
    return {server.name: server.body for server in read(settings, **options).servers}


def one(**entry):
    found = read({"mcpServers": {"a": entry}})
    return found.servers[0], found.secrets


def test_vs_code_comments_trailing_commas_inputs_and_variables_are_read():
    assert bodies(VS_CODE, workspace="/project") == {
        "tracker": {"url": "https://example.com/a//b,]", "headers": {"Authorization": "Bearer ${API_TOKEN}"}},
        "files": {"command": ["npx", "/project/Größen", "${HOME}", "1.10"], "env": {"A": "${B}"}, "cwd": "/project"},
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(encoding):
    assert bodies(VS_CODE.replace("\n", "\r\n").encode(encoding)) == bodies(VS_CODE)


def test_text_copied_from_a_web_page_is_read():
    assert bodies("```jsonc\n" + VS_CODE.replace(" ", "\xa0") + "```\n") == bodies(VS_CODE)
    assert bodies(f'```toml\n[mcp_servers.a]\nurl\xa0=\xa0"{URL}"\n```') == {"a": {"url": URL}}


@pytest.mark.parametrize("url", ["https://example.com/@team/mcp", "http://localhost:3000/@a/b", "http://[::1]:80/@a"])
def test_an_at_sign_in_a_path_is_no_login(url):
    assert one(url=url)[0].body == {"url": url}


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"a": ENTRY}}',
        '{"editor.tabSize": 2, "mcp": {"servers": {"a": ENTRY}}}',
        '{"mcp.servers": {"a": ENTRY}}',
        '{"settings": {"mcp": {"servers": {"a": ENTRY}}}}',
        '"mcpServers": {"a": ENTRY},',
        '"a": ENTRY',
        f'model = "x"\n[mcp_servers.a]\nurl = "{URL}"',
    ],
)
def test_a_url_with_no_type_is_found_wherever_clients_list_it(text):
    assert bodies(text.replace("ENTRY", json.dumps({"url": URL}))) == {"a": {"url": URL}}


def test_codex_tokens_variables_and_timeouts_are_carried_over():
    found = read(f"""
        [mcp_servers.docs]
        url = "{URL}"
        bearer_token_env_var = "DOCS_TOKEN"
        http_headers = {{ X-Region = "eu-west-1" }}
        env_http_headers = {{ X-Team = "TEAM" }}
        tool_timeout_sec = 90
        disabled_tools = ["erase"]
        [mcp_servers."my search"]
        command = "search"
        env_vars = ["LANG"]
        [mcp_servers."my search".env]
        DEBUG = true
    """)
    headers = {"X-Region": "eu-west-1", "X-Team": "${TEAM}", "Authorization": "Bearer ${DOCS_TOKEN}"}
    assert [(server.name, server.body) for server in found.servers] == [
        ("docs", {"url": URL, "headers": headers, "timeout": 90}),
        ("my-search", {"command": ["search"], "env": {"LANG": "${LANG}", "DEBUG": "true"}}),
    ]
    assert "Limit them with a role" in found.servers[0].notes[0]


def test_claude_codes_projects_are_merged_and_one_can_be_chosen():
    shared = {"type": "sse", "url": URL}
    projects = {
        "/one": {"mcpServers": {"docs": shared, "db": {"command": "db", "env": {"DB_KEY": "first"}}}},
        "/two": {"mcpServers": {"db": {"command": "db", "env": {"DB_KEY": "second"}}, "off": shared}},
        "/none": {"history": []},
    }
    projects["/two"]["disabledMcpServers"] = ["off"]
    settings = {"mcpServers": {"docs": shared}, "projects": projects}
    assert bodies(settings) == {
        "docs": {"url": URL, "transport": "sse"},
        "db": {"command": ["db"], "env": {"DB_KEY": "${DB_KEY}"}, "cwd": "/one"},
        "db-2": {"command": ["db"], "env": {"DB_KEY": "${DB_2_DB_KEY}"}, "cwd": "/two"},
        "off": {},
    }
    assert read(settings).secrets == {"DB_KEY": "first", "DB_2_DB_KEY": "second"}
    assert list(bodies(settings, project="/one")) == ["docs", "db"]
    with pytest.raises(Invalid, match="It has: /one, /two"):
        read(settings, project="/three")


def test_a_default_is_used_only_when_its_variable_is_not_set():
    settings = {"mcpServers": {"a": {"url": "${BASE:-https://example.com}/mcp"}}}
    assert bodies(settings)["a"]["url"] == URL
    assert bodies(settings, environment={"BASE": "x"})["a"]["url"] == "${BASE}/mcp"


def test_a_secret_never_takes_a_name_that_the_file_reads():
    server, secrets = one(command="a", args=["${API_KEY}"], env={"API_KEY": "mine"})
    assert (server.body["env"], secrets) == ({"API_KEY": "${A_API_KEY}"}, {"A_API_KEY": "mine"})


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "sesame"],
        ["--key", "sesame"],
        ["--accessToken=sesame"],
        ["-e", "DB_PASSWORD=sesame"],
        ["--env=DB_PASSWORD=sesame"],
        ["--header", "Authorization: Bearer sesame"],
        ["--header", "X-Api-Key:sesame"],
        ["--header=Authorization: Bearer sesame"],
        ["postgresql://ada:sesame@localhost/db"],
        ["postgresql://ada:a/b@sesame@localhost/db"],
        ["--url=https://example.com/?a=1&apiKey=sesame"],
        ["--config", '{"apiKey": "sesame"}'],
        ["Server=db;User=sa;Password=sesame"],
        ["-c", "cd /app && TOKEN=sesame serve"],
        ["--token", "${FIRST}-sesame"],
        [f"sesame{RANDOM}"],
        ["ghp_sesamesesamesesame"],
    ],
    ids=" ".join,
)
def test_a_secret_in_the_arguments_becomes_a_reference_to_the_same_value(words):
    server, secrets = one(command="a", args=words)
    assert "sesame" not in dumps(server.body)
    assert [expand(word, {"FIRST": "${FIRST}", **secrets}) for word in server.body["command"]] == ["a", *words]


@pytest.mark.parametrize(
    "entry",
    [
        {"url": "https://ada:sesame@example.com/mcp"},
        {"url": "https://sesame@example.com/mcp"},
        {"url": f"{URL}?key=sesame"},
        {"url": f"https://example.com/s/sesame{RANDOM}/mcp"},
        {"url": URL, "headers": {"Authorization": "Basic sesame", "Cookie": "sesame", "X-Custom": "sesame99"}},
        {"command": "a", "env": {"PGPASSWORD": "sesame", "BRAVE_KEY": "sesame", "ANYTHING": "sesame99"}},
        {"command": "a", "env": {"DATABASE": "mysql://a:sesame@db/x", "HEADERS": '{"Authorization": "Bearer sesame"}'}},
    ],
    ids=range(7),
)
def test_a_secret_in_a_url_a_header_or_the_environment_becomes_a_reference(entry):
    server, secrets = one(**entry)
    assert "sesame" not in dumps(server.body)
    restored = json.loads(expand(dumps(server.body), {name: dumps(value)[1:-1] for name, value in secrets.items()}))
    assert restored == entry | ({"command": ["a"]} if "command" in entry else {})


def test_what_is_plainly_no_secret_stays_readable():
    words = ["-y", "@modelcontextprotocol/server-filesystem@1.2.3", r"C:\Users\Ada 2\docs", "-e", "GITHUB_TOKEN", "img"]
    words += [
        "--no-auth",
        "serve",
        "--key-file",
        f"/keys/{RANDOM}",
        "--port=8080",
        f"{URL}?team=blue",
        "--max-tokens=9",
    ]
    env = {"TZ": "Europe/Berlin", "LOG_LEVEL": "debug", "PATH": "/usr/bin:/opt/python3", "MODEL": "gpt-4o", "EMPTY": ""}
    server, secrets = one(command="npx", args=words, env=env)
    assert (server.body, secrets) == ({"command": ["npx", *words], "env": env}, {})


def test_a_whole_command_line_is_split_but_a_path_with_a_space_is_not():
    assert one(command=r"npx -y 'a b' C:\docs")[0].body["command"] == ["npx", "-y", "a b", r"C:\docs"]
    assert one(command="/Applications/My App/server")[0].body["command"] == ["/Applications/My App/server"]


def test_an_entry_that_cannot_be_used_is_skipped_with_its_reason():
    entries = {
        "switched off": {"url": URL, "disabled": True},
        "uses": {"type": "ws", "url": "wss://example.com"},
        "neither": {"args": []},
        "not an object": "text",
        "not a list": {"command": "a", "args": "b"},
        "not text": {"command": "a", "args": ["\0"]},
        "http or https": {"url": "example.com"},
        "Toolweir": {"url": URL},
    }
    *skipped, kept = read({"mcpServers": entries | {"io.github/Größe": {"url": URL}}}).servers
    assert [words in server.skipped for words, server in zip(entries, skipped, strict=True)] == [True] * len(entries)
    assert (kept.name, kept.body) == ("io-github-Gr-e", {"url": URL})


@pytest.mark.parametrize(
    "text,words",
    [
        ("", "no MCP servers"),
        ('{"theme": "dark"}', "no MCP servers"),
        ('{\n/* a\nb */ "servers": {"a": sesame}}', "line 3, column 23"),
        (r'{"servers": {"a": {"command": "C:\sesame"}}}', "written twice"),
        ("[mcp_servers.a]\nurl = sesame", "line 2"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('{"é": 1}'.encode("latin-1"), "UTF-8"),
        ({"servers": {str(number): {} for number in range(501)}}, "limit of 500"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_is_explained_without_being_quoted(text, words):
    with pytest.raises(Invalid, match=words) as raised:
        read(text)
    assert "sesame" not in str(raised.value)


PIECES = ["--token", "=", ":", "$", "{", "}", "${A}", "https://", "a", "@", "?", "&", "/", "#", " ", "\n", RANDOM, "-H"]
WORDS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(WORDS, max_size=3), WORDS)
def test_whatever_is_imported_is_a_config_that_reads_back(words, value):
    server, _ = one(command="a", args=words, env={"KEY": value, "PLAIN": value})
    if server.body:
        text = write_config(Snapshot({("upstreams", "a"): dumps(server.body)}))
        assert read_config(text.encode(), name="", environment={}).sections["upstreams"]["a"] == server.body


@pytest.mark.parametrize(
    "text",
    [
        '{"context_servers": {"a": {"command": "run", "args": ["1.10"], "env": {"K": "${K}"}}, "b": {"url": "URL", '
        '"headers": {"X": "${X}"}}}}',
        '{"context_servers": {"a": {"command": {"path": "run", "args": ["1.10"], "env": {"K": "${K}"}}},'
        '"b": {"url": "URL", "headers": {"X": "${X}"}}}}',
        '{"mcp": {"a": {"type": "local", "command": ["run", "1.10"], "environment": {"K": "{env:K}"}, "enabled": true},'
        '"b": {"type": "remote", "url": "URL", "headers": {"X": "{file:~/.secrets/x}"}}}}',
        "name: Sample\r\nmcpServers:\r\n  - name: a\r\n    command: run\r\n    args: [1.10]\r\n    env:\r\n"
        "      K: ${{ secrets.K }}\r\n  - name: b\r\n    type: streamable-http\r\n    url: URL\r\n"
        "    requestOptions:\r\n      headers:\r\n        X: ${{ inputs.X }}\r\n",
    ],
    ids=["zed", "older zed", "opencode", "continue"],
)
def test_each_clients_own_spelling_gives_the_same_upstreams(text):
    assert bodies(text.replace("URL", URL)) == {
        "a": {"command": ["run", "1.10"], "env": {"K": "${K}"}},
        "b": {"url": URL, "headers": {"X": "${X}"}},
    }


def test_what_a_client_gets_from_an_extension_is_skipped_and_broken_yaml_is_not_quoted():
    for text in ('{"context_servers": {"a": {"settings": {}}}}', "mcpServers:\n  - uses: sample/a"):
        assert "extensions" in read(text).servers[0].skipped
    with pytest.raises(Invalid, match="not valid YAML at line") as raised:
        read("mcpServers:\n  - name: a\n   command: [sesame")
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    "launch", [["npx", "-y", "mcp-remote@latest"], ["cmd", "/c", "npx", "mcp-remote"], ["/usr/bin/mcp-remote"]]
)
def test_a_server_behind_mcp_remote_is_reached_by_its_url(launch):
    words = [URL, "3334", "--header", "Authorization:${AUTH}", "--transport=sse-only", "--ignore-tool", "erase*"]
    server, secrets = one(command=launch[0], args=launch[1:] + words, env={"AUTH": "Bearer sesame"})
    assert server.body == {"url": URL, "transport": "sse", "headers": {"Authorization": "Bearer ${A_TOKEN}"}}
    assert (secrets, "--ignore-tool" in server.notes[0]) == ({"A_TOKEN": "sesame"}, True)
    assert "command" in one(command="other", args=["mcp-remote", URL])[0].body


def test_gemini_clis_variables_are_references_and_its_tool_lists_are_warned_of():
    server, secrets = one(command="a", env={"API_KEY": "$MY_KEY", "PASSWORD": "$ESAME1"}, excludeTools=["erase"])
    assert (server.body["env"], secrets) == (
        {"API_KEY": "${MY_KEY}", "PASSWORD": "${PASSWORD}"},
        {"PASSWORD": "$ESAME1"},
    )
    assert "Limit them with a role" in server.notes[0]
    server, secrets = one(httpUrl=URL, headers={"Authorization": "Bearer $MY_KEY"})
    assert (server.body["headers"], secrets) == ({"Authorization": "Bearer ${MY_KEY}"}, {})


def test_a_codex_server_is_not_lost_over_a_long_timeout_or_a_variable_with_a_source():
    server, _ = one(command="a", tool_timeout_sec=7200, env_vars=["LANG", {"name": "TOKEN", "source": "local"}])
    assert server.body == {"command": ["a"], "env": {"LANG": "${LANG}", "TOKEN": "${TOKEN}"}, "timeout": 3600}
    assert "cut to 3,600 seconds" in server.notes[0]
