import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.text.redaction import REDACTED, loggable_result, redact, redact_text
from tests.support.strategies import json_values, quick

SECRET = "s4mple/Secret+value"


@pytest.mark.parametrize(
    "value",
    [
        {"password": SECRET},
        {"nested": [{"X-Api-Key": SECRET}]},
        {"headers": [{"name": "Authorization", "value": SECRET}]},
        json.dumps({"client_secret": SECRET}),
        json.dumps(json.dumps({"accessToken": SECRET})),
        f"GET /a?x=1&api_key={SECRET}&y=2",
        f"Authorization: Bearer {SECRET}",
        f"DB_PASSWORD='{SECRET}' run",
        "postgres://sample:s4mple-pw@db/x",
        "use ghp_s4mple0123456789abcdefgh here",
        "-----BEGIN RSA PRIVATE KEY-----\ns4mple\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_secret_is_taken_out(value):
    logged = json.dumps(redact(value))
    assert "s4mple" not in logged and REDACTED in logged


@pytest.mark.parametrize(
    "value",
    [{"next_page_token": "abcdef123456"}, {"max_tokens": 400}, {"key": "PROJ-1234"}, "Reset the password of ada@x.org"],
)
def test_what_diagnosis_needs_is_kept(value):
    assert redact(value) == value


@quick
@given(st.text(max_size=20), st.text(max_size=20), st.sampled_from([SECRET, quote(SECRET, safe="")]))
def test_a_known_secret_goes_wherever_it_stands(before, after, spelling):
    assert spelling not in redact_text(before + spelling + after, [f"Bearer {SECRET}"])


@quick
@given(json_values(), st.sampled_from([None, 2]))
def test_json_in_text_is_still_json_with_its_other_fields(value, indent):
    logged = redact_text(json.dumps({"token": value, "id": 7}, indent=indent))
    assert json.loads(logged)["id"] == 7


def test_a_long_text_is_redacted_in_a_copy_that_says_so():
    text = "word " * 1000 + "\nDB_PASSWORD=s4mple\n"
    result = {"content": [{"type": "text", "text": text}]}
    logged = loggable_result(result)
    assert logged["content"][0]["text"] == text.replace("s4mple", REDACTED)
    assert (logged["_meta"], result) == (
        {"toolweir/hiddenOnlyInLog": True},
        {"content": [{"type": "text", "text": text}]},
    )


def test_media_is_logged_as_its_type_and_size():
    logged = loggable_result({"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA" * 1000}]})
    assert logged["content"][0]["data"] == "[image/png, 3,000 bytes]"
