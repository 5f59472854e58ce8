"""Pushing the feed to collectors."""

import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

from registry.models import Destination
from registry.services.events import pushing
from tests.support import records
from tests.support.outside.receivers import Receiver
from tests.support.pages import signed_in, words


@pytest.fixture
def receiver(settings):
    settings.ALLOWED_UPSTREAMS = ["127.0.0.1"]
    with Receiver() as running:
        yield running


def push():
    pushing.push(Destination.objects.get())
    return Destination.objects.get()


def lines(request):
    return [json.loads(line) for line in request.body.splitlines()]


def feed(api):
    return api.get("events/?limit=1000")["results"]


def test_a_receiver_that_was_down_for_an_hour_gets_everything_in_order(api, receiver, monkeypatch):
    monkeypatch.setattr(pushing, "BATCH", 25)
    made = api.post("destinations/", {"name": "siem", "url": receiver.url, "token": "sample-token"})
    session, receiver.answers = records.session(), [(503, {}, b"")] * 64
    for _ in range(64):
        records.call(session)
        failing = push()
    assert timedelta(seconds=30) < failing.due_at - timezone.now() <= timedelta(minutes=1)
    assert not pushing.has_events_to_push()
    shown = api.get(f"destinations/{made['id']}/")
    assert (shown["after"], shown["failures"], shown["lag"]["events"]) == (0, 64, len(feed(api)))
    assert "HTTP 503" in shown["last_error"]
    assert not re.search("sample-(token|url-secret)", json.dumps([shown, feed(api)]))
    page = words(signed_in("admin").get("/destinations/"))
    assert "failing" in page and "HTTP 503" in page

    receiver.requests.clear()
    assert push().failures == 0
    assert [event for request in receiver.requests for event in lines(request)] == feed(api)
    assert len(receiver.requests) == 3 and receiver.requests[0].headers["authorization"] == "Bearer sample-token"
    assert api.get(f"destinations/{made['id']}/")["lag"] == {"events": 0, "since": None}
    assert not pushing.has_events_to_push()


def test_splunk_gets_its_envelope_and_payloads_only_when_asked(api, receiver):
    body = {"name": "hec", "kind": "splunk", "url": receiver.origin, "token": "sample-token", "after": "now"}
    made = api.post("destinations/", body)
    records.call(records.session(), arguments='{"text":"plan"}')
    push()
    (request,) = receiver.requests
    assert (request.path, request.headers["authorization"]) == ("/services/collector/event", "Splunk sample-token")
    assert [it["event"] for it in lines(request)] == feed(api)[-2:] and b"plan" not in request.body
    assert abs(lines(request)[1]["time"] - timezone.now().timestamp()) < 3600
    api.patch(f"destinations/{made['id']}/", {"payloads": True, "after": made["after"]})
    push()
    assert lines(receiver.requests[1])[1]["event"]["arguments"] == {"text": "plan"}


def test_otlp_gets_log_records_and_what_it_rejects_is_shown(api, receiver):
    api.post("destinations/", {"name": "otel", "kind": "otlp", "url": receiver.origin, "after": "now"})
    records.call(records.session(), outcome="denied")
    answer = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1})
    receiver.answers = [(200, {}, answer.SerializeToString())]
    pushed = push()
    logs = ExportLogsServiceRequest.FromString(receiver.requests[0].body).resource_logs[0].scope_logs[0].log_records
    assert [json.loads(it.body.string_value) for it in logs] == feed(api)[-2:]
    assert (receiver.requests[0].path, [it.severity_text for it in logs]) == ("/v1/logs", ["INFO", "WARN"])
    assert (pushed.missed, pushed.last_error) == (1, "The receiver rejected 1 of a batch's events.")


def test_a_batch_that_is_too_large_is_halved(api, receiver):
    api.post("destinations/", {"name": "siem", "url": receiver.url})
    receiver.answers = [(413, {}, b"")]
    assert push().failures == 0
    assert [event for request in receiver.requests[1:] for event in lines(request)] == feed(api)
    assert len(receiver.requests) > 2


def test_of_two_senders_only_one_sends(api, receiver):
    api.post("destinations/", {"name": "siem", "url": receiver.url})
    for as_read in [Destination.objects.get(), Destination.objects.get()]:
        pushing.push(as_read)
    assert len(receiver.requests) == 1


def test_a_token_does_not_follow_the_url_to_another_host(api, receiver):
    made = api.post("destinations/", {"name": "siem", "url": receiver.url, "token": "sample-token"})
    assert "token" in api.patch(f"destinations/{made['id']}/", {"url": "https://example.com/"}, 400)["fields"]
    assert set(api.post("destinations/", {"name": "siem", "url": "ftp://x", "token": "a\nb"}, 400)["fields"]) == {
        *("name", "url", "token")
    }


def test_the_server_can_write_events_to_its_output(api, settings, capsys):
    settings.LOG_EVENTS = True
    pushing.start_event_log()
    api.post("roles/", {"name": "fresh"})
    pushing.start_event_log()
    assert pushing.has_events_to_push() and push().kind == "log"
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == feed(api)[-1:]
    api.post("roles/", {"name": "other"})
    settings.LOG_EVENTS = False
    assert not pushing.has_events_to_push()
