"""All values here are samples."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from registry.models import Call
from registry.policy.errors import Invalid
from tests.support.clients import LEGACY, MODERN, outcome_of, run, sdk_client, text_of
from tests.support.editing import marked, save, stored
from tests.support.pages import signed_in
from tests.support.policy import connect, key_for, publish, put
from tests.support.upstreams import real_servers
from tests.support.upstreams.fake import RpcError, text, tool
from tests.support.upstreams.library import Library

KINDS = ["secret", "email", "phone", "card", "iban", "us_ssn", "ip"]
EMAIL, KEY = "ada@example.com", "ghp_s4mple0123456789abcdefgh"
ROWS = [{"name": "Ada", "email": EMAIL, "salary": 91234}, {"name": "Bo", "email": "bo@example.com", "salary": 5}]


@pytest.fixture
def hr(transactional_db, upstream):
    upstream.tools = [tool("people"), tool("echo", text="string"), tool("save", "write", text="string")]
    upstream.handlers |= {
        "people": lambda _: {**text(json.dumps({"rows": ROWS})), "structuredContent": {"rows": ROWS}},
        "echo": lambda call: call.arguments["text"],
        "save": lambda _: "saved",
    }
    connect("hr", upstream)
    put("roles", "a", allow=["*"], scripts=True)
    put("roles", "b", allow=["*"])
    return upstream


def masking(server, **rule):
    put("rules", "private", **{"tools": ["*"], "roles": ["a"], "mask": KINDS, "drop": ["salary"], **rule})
    publish()
    return server.client(key_for("a"))


def logged():
    return " ".join(f"{call.result} {call.message}" for call in Call.objects.all())


def test_the_model_and_the_log_get_placeholders_and_other_roles_get_the_values(server, hr):
    result = masking(server).call("hr_people")

    rows = [{"name": "Ada", "email": "[masked:email]"}, {"name": "Bo", "email": "[masked:email]"}]
    assert json.loads(result["content"][0]["text"])["rows"] == result["structuredContent"]["rows"] == rows
    assert "Masked by a rule" in result["content"][1]["text"] == result["structuredContent"]["toolweir_notice"]
    assert result["_meta"]["toolweir/masked"] == ["email", "field"]
    assert EMAIL not in logged() and "91234" not in logged()
    assert server.client(key_for("b")).call("hr_people")["structuredContent"] == {"rows": ROWS}


def test_a_result_with_nothing_to_mask_is_not_changed(server, hr):
    assert masking(server).call("hr_echo", text="Plain words.")["content"] == text("Plain words.")["content"]


def test_a_script_cannot_read_what_is_masked_and_its_agent_is_told(server, hr):
    code = 'rows = (await call("hr_people", {}))["rows"]\n[row["email"][::-1] + str(row.get("salary")) for row in rows]'
    result = masking(server).call("toolweir_run_script", code=code)
    assert json.loads(result["content"][0]["text"]) == ["]liame:deksam[None"] * 2
    assert result["_meta"]["toolweir/masked"] == ["email", "field"]


@pytest.mark.parametrize("era", [MODERN, LEGACY])
def test_errors_progress_resources_prompts_and_their_lists_are_masked(server, transactional_db, era):
    def fail(call):
        call.progress(1, 2, f"mailing {EMAIL}")
        raise RpcError(-32000, f"no mailbox {EMAIL}")

    with Library() as library:
        library.add("fail", fail)
        library.resources |= {"note://a": f"From {EMAIL}", f"note://{EMAIL}": "x"}
        library.prompts["greet"] = lambda _: [{"type": "text", "text": f"Greet {EMAIL}"}]
        connect("docs", library, resources="*", prompts="*")
        put("roles", "a", allow=["*"])
        masking(server)
        client = server.client(key_for("a"), era=era)
        listed = client.rpc("resources/list")["result"]["resources"]
        said = [
            json.dumps(listed),
            client.post("tools/call", {"name": "docs_fail", "_meta": {"progressToken": 1}}).text,
            client.post("resources/read", {"uri": listed[0]["uri"]}).text,
            client.post("prompts/get", {"name": "docs_greet"}).text,
        ]
    assert all("[masked:email]" in it and EMAIL not in it for it in [*said, logged()])
    assert "mailing [masked:email]" in said[1] and "no mailbox [masked:email]" in said[1]


def test_no_write_stores_a_placeholder_even_through_a_tool_that_the_rule_does_not_cover(server, hr):
    agent = masking(server, tools=["hr/people"])
    refusal = agent.call("hr_save", text="owner=[masked:email]")

    assert (outcome_of(refusal), refusal["_meta"]["toolweir/rule"], hr.calls) == ("denied", "private", [])
    assert json.loads(Call.objects.get().rules)[0]["result"] == "denied"
    assert not agent.call("hr_save", text="owner=Ada").get("isError")
    assert not agent.call("hr_echo", text="[masked:email]").get("isError")


def test_secrets_in_arguments_can_be_refused(server, hr):
    agent = masking(server, mask=[], drop=[], refuse_secrets=True)
    refusal = agent.call("hr_echo", text=f"my key is\n{KEY}")

    assert (outcome_of(refusal), hr.calls) == ("denied", [])
    assert KEY not in text_of(refusal) + Call.objects.get().arguments
    assert text_of(agent.call("hr_echo", text="Rotate the token.")) == "Rotate the token."


def test_the_log_tells_what_the_model_saw_from_what_it_did_not(server, hr):
    def page_of(result):
        call = Call.objects.latest("id")
        assert KEY not in call.result
        return text_of(result), signed_in("admin").get(f"/sessions/{call.session_id}/?call={call.pk}").content.decode()

    said, page = page_of(masking(server, mode="observe").call("hr_echo", text=KEY))
    assert said == KEY
    assert "Hidden only here" in page and "would have hidden: secret" in page and "Hidden from the model" not in page

    said, page = page_of(masking(server, mode="enforce").call("hr_echo", text=KEY))
    assert KEY not in said
    assert "Hidden from the model" in page and "Hidden only here" not in page


def test_a_result_that_cannot_be_masked_is_withheld(server, hr):
    result = masking(server).call("hr_echo", text="[" * 5000 + '{"salary": 91234}' + "]" * 5000)
    assert (outcome_of(result), "91234" in json.dumps(result)) == ("denied", False)
    assert "ran, but its answer is withheld" in text_of(result)
    page = signed_in("admin").get(f"/calls/{Call.objects.latest('id').pk}/", follow=True).content.decode()
    assert "No rule refused the call itself" in page and "Refused by a rule" not in page


def test_dropping_the_cursor_of_a_list_does_not_make_it_look_complete(server, hr):
    page = json.dumps({"rows": [{"id": 1}], "next_page_token": "abc"})
    assert "toolweir/incomplete" in masking(server, drop=["*_token"]).call("hr_echo", text=page)["_meta"]


def test_an_admins_pattern_is_checked_when_it_is_saved_and_then_masks(server, hr):
    for pattern, cause in [(r"(?<=a)b", "no lookaround"), (r"\d*", "matches empty text")]:
        with pytest.raises(Invalid, match=cause):
            put("rules", "private", tools=["*"], patterns={"staff": pattern})
    agent = masking(server, mask=[], drop=[], patterns={"staff": r"EMP-\d+"})
    assert agent.call("hr_echo", text="Ask EMP-12.")["content"][0]["text"] == "Ask [masked:staff]."


def test_a_mask_is_built_in_the_editor_and_a_bad_pattern_is_marked(hr):
    editor, typed = signed_in("editor"), {"name": "mine", "mask-ip": "on", "drop": "salary", "refuse_secrets": "true"}
    assert marked(save(editor, "/rules/_new/?pattern=secrets", typed | {"patterns": "staff: (?=a)"})) == ["patterns"]

    save(editor, "/rules/_new/?pattern=secrets", typed | {"patterns": r"staff: EMP:\d+"})
    rule = {"tools": ["*"], "drop": ["salary"], "patterns": {"staff": r"EMP:\d+"}, "refuse_secrets": True}
    assert stored("mine", "rules") == rule | {"mask": ["secret", "ip"]}
    save(editor, "/rules/mine/", {"mask-secret": ""})
    assert stored("mine", "rules") == rule | {"mask": ["ip"]}


def test_a_row_filter_cannot_test_a_masked_value(server, hr):
    put("tools", "hr/people", filters={"email": {"field": "email"}})
    agent = masking(server)
    right, wrong = (agent.call("hr_people", email=it)["structuredContent"] for it in (EMAIL, "no@example.com"))
    assert "Ada" not in json.dumps(right)
    assert json.dumps(right).replace(EMAIL, "") == json.dumps(wrong).replace("no@example.com", "")


def test_the_real_filesystem_server_keeps_its_secrets_from_the_sdks_client(server, transactional_db, tmp_path):
    pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    files = {
        ".env": f"PORT=80\r\nDB_PASSWORD=s4mple&pw\r\nGITHUB={KEY}\r\n",
        "key.pem": pem.decode(),
        "people.csv": f'\ufeffName,Email,Phone,Salary\r\nAda,{EMAIL},2025550143,"91,234"\r\n',
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode())
    connect("files", command=real_servers.filesystem(tmp_path), timeout=60)
    put("tools", "files/write_file", confirm=False)
    put("roles", "a", allow=["*"])
    masking(server)
    key = key_for("a")

    async def work():
        async with sdk_client(server.mcp_url, key) as client:
            assert all(it.output_schema for it in (await client.list_tools()).tools if "read" in it.name)
            read = [await client.call_tool("files_read_text_file", {"path": str(tmp_path / it)}) for it in files]
            back = {"path": str(tmp_path / ".env"), "content": read[0].content[0].text}
            return read, await client.call_tool("files_write_file", back)

    read, written = run(work())
    assert (
        [it.content[0].text for it in read]
        == [it.structured_content["content"] for it in read]
        == [
            "PORT=80\r\nDB_PASSWORD=[masked:secret]\r\nGITHUB=[masked:secret]\r\n",
            "[masked:secret]\n",
            '\ufeffName,Email,Phone,Salary\r\nAda,[masked:email],[masked:phone],"[masked:field]"\r\n',
        ]
    )
    assert written.is_error and (tmp_path / ".env").read_bytes() == files[".env"].encode()


@pytest.mark.parametrize("indent", ["", " ", "  "])
def test_a_file_that_a_forge_sends_in_base64_is_masked_and_cannot_be_written_back(server, hr, indent):
    file = {"encoding": "base64", "content": base64.encodebytes(f"{indent}KEY={KEY}\nPORT=80\n".encode()).decode()}
    hr.handlers["people"] = lambda _: {**text(json.dumps([file])), "structuredContent": file}
    agent = masking(server)
    result = agent.call("hr_people")

    [sent] = json.loads(result["content"][0]["text"])
    assert sent["content"] == result["structuredContent"]["content"]
    assert base64.b64decode(sent["content"]).decode() == f"{indent}KEY=[masked:secret]\nPORT=80\n"
    assert outcome_of(agent.call("hr_save", text=sent["content"])) == "denied"
    assert outcome_of(agent.call("hr_save", text=base64.b64encode(b"PORT=81").decode())) == "ok"


def test_reading_on_in_a_cut_result_gives_placeholders_and_says_so(server, hr):
    put("tools", "hr/echo", max_result_tokens=200)
    agent = masking(server)
    cut = agent.call("hr_echo", text="Plain words.\n" * 300 + EMAIL)
    first, last = (
        agent.call("toolweir_read_result", id=cut["_meta"]["toolweir/resultId"], offset=it) for it in (0, 3800)
    )

    assert "Masked by a rule" not in text_of(first)
    assert "Masked by a rule" in text_of(last) and EMAIL not in text_of(last)
    assert last["_meta"]["toolweir/masked"] == ["email"]


@pytest.mark.parametrize("is_composite", [False, True])
def test_a_result_kept_before_a_mask_was_set_off_cannot_be_read_on_in_afterwards(server, hr, is_composite):
    script = 'await call("hr/echo", {"text": text})'
    put(
        "composites",
        "said",
        description="Says it.",
        parameters={"text": {"type": "string"}},
        uses=["hr/echo"],
        script=script,
    )
    put("tools", "composite/said" if is_composite else "hr/echo", max_result_tokens=200)
    agent = masking(server, tools=["hr/echo"], after=["hr/people"])

    def kept():
        cut = agent.call("said" if is_composite else "hr_echo", text="Plain words.\n" * 300 + EMAIL)
        return {"id": cut["_meta"]["toolweir/resultId"], "offset": 3800}

    early = kept()
    assert EMAIL in text_of(agent.call("toolweir_read_result", **early))
    agent.call("hr_people")
    refused = agent.call("toolweir_read_result", **early)
    assert (outcome_of(refused), refused["_meta"]["toolweir/rule"]) == ("denied", "private")
    assert "[masked:email]" in text_of(agent.call("toolweir_read_result", **kept()))
