import base64
import hmac
import threading
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from console.mail_settings import Mail, read_mail_url
from registry.models import Channel, Delivery
from registry.outside import receivers
from registry.services.notifications.deliveries import PAUSES, claim, prune_deliveries, send_due_deliveries
from registry.services.notifications.outbox import announce
from tests.support import pages
from tests.support.outside.receivers import MailServer, Receiver
from tests.support.policy import key_for, person
from tests.support.upstreams.fake import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def mail(settings):
    with MailServer() as running:
        settings.SENDS_EMAIL, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", running.port
        yield running


def add(api, receiver, kind="webhook", name="hook", **fields):
    return api.post("channels/", {"name": name, "kind": kind, "url": receiver.url, **fields})


def happen(title="A run needs a person", text="It loops."):
    announce(event="run.escalated", title=title, text=text, link="/runs/", data={})


def sweep():
    send_due_deliveries()
    for thread in threading.enumerate():
        if thread.name.startswith("channel-"):
            thread.join(60)


def skip_the_pause():
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())


def is_signed(request, secret):
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    return request.headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"


def test_a_gated_call_is_announced_on_every_channel_without_its_arguments(api, server, published, receiver, mail):
    person("reviewer", email="reviewer@example.com")
    person("viewer", email="viewer@example.com")
    secret = add(api, receiver)["secret"]
    add(api, receiver, "slack", "chat", url=f"{receiver.origin}/chat")
    add(api, receiver, name="other", events=["budget.warning"])
    api.post("channels/", {"name": "mail", "kind": "email"})

    server.client(key_for("lead", "bot")).call("notes_delete_note", id=98765432)
    sweep()

    (approval,) = api.get("approvals/?status=pending")["results"]
    slack, hook = sorted(receiver.requests, key=lambda request: request.path)
    (message,) = mail.messages
    assert is_signed(hook, secret)
    assert (hook.json["type"], hook.json["data"]["approval_id"]) == ("approval.requested", approval["id"])
    assert (message["To"], message["Subject"]) == (
        "reviewer@example.com",
        "[Toolweir] bot asks to run notes_delete_note",
    )
    for text in (hook.body.decode(), slack.json["text"], message.get_content()):
        assert approval["url"] in text
        assert "98765432" not in text
    assert api.column("deliveries/", "status") == ["sent"] * 3


def test_a_failure_is_retried_under_one_id_then_given_up_and_can_be_retried_by_hand(api, receiver):
    add(api, receiver)
    receiver.answers = [
        (429, {"Retry-After": "900"}, b"rate_limited"),
        *[(500, {}, receiver.url.encode())] * len(PAUSES),
    ]
    happen()
    sweep()
    sweep()
    delivery = Delivery.objects.get()
    assert (delivery.attempts, delivery.detail) == (1, "The receiver answered HTTP 429 (rate_limited).")
    assert delivery.due_at - delivery.attempted_at >= timedelta(seconds=900)
    for _ in range(len(PAUSES) + 2):
        skip_the_pause()
        sweep()
    (failed,) = api.get("deliveries/?status=failed&channel=hook")["results"]
    assert (failed["attempts"], failed["detail"]) == (len(PAUSES) + 1, "The receiver answered HTTP 500.")

    api.post(f"deliveries/{delivery.pk}/retry/")
    sweep()
    assert api.get(f"deliveries/{delivery.pk}/")["status"] == "sent"
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
    api.post(f"deliveries/{delivery.pk}/retry/", expect=409)


def test_a_receiver_that_hangs_delays_neither_the_sweep_nor_other_channels(api, receiver, monkeypatch):
    monkeypatch.setattr(receivers, "ANSWER_SECONDS", 60)
    with Receiver() as slow:
        slow.open.clear()
        add(api, slow, name="a-slow")
        add(api, receiver)
        for count in (1, 2):
            happen()
            wait_until(lambda count=count: send_due_deliveries() or len(receiver.requests) == count)
        assert not Delivery.objects.filter(channel__name="a-slow", status="sent").exists()
        slow.open.set()
        sweep()
    assert api.column("deliveries/", "status") == ["sent"] * 4


def test_one_process_claims_a_delivery_and_another_takes_over_if_it_dies(api, receiver):
    add(api, receiver)
    happen()
    assert [claim(copy) for copy in [Delivery.objects.get() for _ in range(3)]] == [True, False, False]
    sweep()
    assert receiver.requests == []
    skip_the_pause()
    sweep()
    assert (len(receiver.requests), Delivery.objects.get().status) == (1, "sent")


def test_one_bad_address_stops_no_other_mail_and_a_title_adds_no_header(api, mail):
    mail.refusals = {"gone@example.com": "550 No such user", "full@example.com": "452 Mailbox full"}
    api.post("channels/", {"name": "mail", "kind": "email", "addresses": [*mail.refusals, "ok@example.com"]})
    happen(title="Zoë\r\nBcc: other@example.com", text="<b>bold</b>\n.\nend")
    sweep()
    (message,) = mail.messages
    assert (message["Subject"], message["Bcc"]) == ("[Toolweir] Zoë Bcc: other@example.com", None)
    assert message.get_content_type() == "text/plain"
    assert message.get_content().splitlines()[:3] == ["> <b>bold</b>", "> .", "> end"]
    assert api.column("deliveries/", "status") == ["sent", "waiting", "failed"]


def test_a_test_says_what_came_of_it_and_is_not_retried(api, receiver, monkeypatch):
    channel = add(api, receiver)
    test = f"channels/{channel['id']}/test/"
    secret = api.post(f"channels/{channel['id']}/secret/")["secret"]
    assert api.post(test)["results"][0]["status"] == "sent"
    assert is_signed(receiver.requests[0], secret)
    assert not is_signed(receiver.requests[0], channel["secret"])

    monkeypatch.setattr(receivers, "ANSWER_SECONDS", 0.05)
    receiver.open.clear()
    (result,) = api.post(test)["results"]
    assert (result["status"], result["due_at"]) == ("failed", None)
    assert "did not answer" in result["detail"]


def test_the_egress_rules_hold_when_saving_and_again_when_sending(api, receiver, settings):
    channel = add(api, receiver)
    settings.LISTENS_ON_LOOPBACK = False
    refusal = api.post("channels/", {"name": "b", "kind": "slack", "url": receiver.url}, 400)
    assert "TOOLWEIR_ALLOWED_UPSTREAMS" in refusal["fields"]["url"]
    assert "may not connect" in api.post(f"channels/{channel['id']}/test/")["results"][0]["detail"]
    assert receiver.requests == []


def test_nothing_more_goes_to_a_channel_that_is_off_and_old_entries_are_pruned(api, receiver):
    channel = add(api, receiver)
    happen()
    api.patch(f"channels/{channel['id']}/", {"enabled": False})
    happen()
    Delivery.objects.update(created_at=timezone.now() - timedelta(days=31))
    prune_deliveries()
    sweep()
    assert (receiver.requests, api.column("deliveries/", "detail")) == ([], ["The channel was switched off."])
    prune_deliveries()
    assert not Delivery.objects.exists()


@pytest.mark.both_databases
def test_bad_input_is_refused_by_field(api, receiver, mail, settings):
    add(api, receiver)
    for field, body in [
        ("name", {"name": "hook"}),
        ("url", {"url": ""}),
        ("url", {"url": "ftp://127.0.0.1/"}),
        ("url", {"url": f"{receiver.url}\ud800"}),
        ("url", {"kind": "email"}),
        ("events", {"events": []}),
        ("events", {"events": ["approval.request\0"]}),
        ("addresses", {"addresses": ["a@example.com"]}),
        ("addresses", {"kind": "email", "url": "", "addresses": ["a@example.com\nBcc: b@example.com"]}),
    ]:
        refusal = api.post("channels/", {"name": "new", "kind": "slack", "url": receiver.url} | body, 400)
        assert list(refusal["fields"]) == [field]
    settings.SENDS_EMAIL = False
    assert "TOOLWEIR_EMAIL_URL" in api.post("channels/", {"name": "new", "kind": "email"}, 400)["detail"]


def test_the_pages_show_the_secret_once_and_the_url_never(api, receiver):
    admin = pages.signed_in("admin")
    added = admin.post(
        "/notifications/add/?kind=webhook", {"name": "hook", "url": receiver.url, "events": "run.escalated"}
    )
    secret = next(word for word in pages.words(added).split() if word.startswith("whsec_"))
    page = f"/notifications/{Channel.objects.get().pk}/"
    assert "is saved" in pages.submit(admin, page, name="renamed").text
    assert "was sent" in admin.post(f"{page}test/", follow=True).text
    assert is_signed(receiver.requests[0], secret)

    queries = pages.query_count(admin, "/notifications/")
    for _ in range(3):
        happen(title=pages.MARKUP)
    assert pages.query_count(admin, "/notifications/") == queries
    assert pages.MARKUP in pages.words(admin.get("/notifications/?status=waiting"))
    shown = [admin.get(url).text for url in (page, "/notifications/", "/audit/")]
    shown += [str(api.get(address)) for address in ("channels/", "deliveries/", "audit/")]
    assert not [text for text in (*shown, str(Channel.objects.values())) if secret in text or "url-secret" in text]
    assert "Nobody is notified yet" in admin.post(f"{page}delete/", follow=True).text


def test_the_mail_setting_is_read_from_one_url():
    url = "smtp+tls://me%40example.com:p%2Fw@mail.example.com?from=Ops%20<ops+tw@example.com>"
    expected = Mail("smtp+tls", "mail.example.com", 587, "me@example.com", "p/w", "Ops <ops+tw@example.com>")
    assert read_mail_url(url, public_host="tools.example.com") == expected
    assert (
        read_mail_url("SMTPS://mail", public_host="tools.example.com").sender == "Toolweir <toolweir@tools.example.com>"
    )
    for bad in ("mail", "smtps://me:hunter2/x@mail", "smtp://me:hunter2@mail", "smtps://mail?form=a@b", "smtp://"):
        with pytest.raises(ImproperlyConfigured, match="TOOLWEIR_EMAIL_URL") as refusal:
            read_mail_url(bad, public_host="tools.example.com")
        assert "hunter2" not in str(refusal.value)
