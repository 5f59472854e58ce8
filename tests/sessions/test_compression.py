import json

import pytest
from django.db import connection

from registry.models import Call
from registry.selectors.sessions.sessions import sessions, timeline
from registry.services.access import Actor
from tests.support import records
from tests.support.clients import text_of
from tests.support.policy import connect, key_for, publish, put

pytestmark = pytest.mark.both_databases
TEXT = "Sample prose, é and 🙂. " * 2000 + "needle"


def stored_sizes():
    size = "length(CAST({} AS blob))" if connection.vendor == "sqlite" else "pg_column_size({})"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {size.format('arguments')}, {size.format('result')} FROM registry_call")
        return cursor.fetchone()


def test_a_large_call_is_stored_small_and_redacted_and_is_read_and_searched_as_text(server, upstream):
    connect("t", upstream)
    put("roles", "lead", allow=["*"])
    publish()
    secret = "ghp_" + "a1B2" * 9
    answer = server.client(key_for("lead", "bot")).call("t_echo", text=f"{TEXT} {secret}")
    assert text_of(answer).startswith(TEXT)

    call = Call.objects.get()
    assert max(stored_sizes()) < len(TEXT) / 10
    assert json.loads(call.arguments)["text"].startswith(TEXT) and text_of(json.loads(call.result)).startswith(TEXT)
    assert secret not in call.arguments + call.result
    assert Call.objects.values_list("result", flat=True).get() == call.result
    reader = Actor.operator().reader
    assert [list(sessions(reader, text=text)) for text in ("NEEDLE", "absent", secret)] == [[call.session], [], []]
    assert timeline(reader, call.session).get().arguments_start == call.arguments[:160]


def test_a_large_payload_from_before_compression_is_read_and_searched_alike(db):
    call, text = records.call(records.session()), json.dumps(TEXT)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE registry_call SET result = %s", [text])
    assert (Call.objects.get().result, list(sessions(Actor.operator().reader, text="needle"))) == (text, [call.session])
