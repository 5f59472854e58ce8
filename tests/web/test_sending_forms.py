"""Any form of the console can be sent twice, and survives a lapsed sign-in."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta
from pathlib import Path

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session as SignIn
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connections
from django.test import Client
from django.utils import timezone

from console.web.forms.repeats import SENT_BEFORE, SENT_TWICE, UNFINISHED
from registry.models import Agent, AuditEntry, Channel, Release, Submission
from registry.services.access import Actor
from registry.services.identity.links import create_sign_in_link
from registry.services.identity.submissions import prune_submissions
from tests.support import records
from tests.support.editing import form_of, marked, opened, stored
from tests.support.pages import elements, words

pytestmark = pytest.mark.django_db
PASSWORD = "a long sample phrase"
TOOL = "/tools/notes/read"
HTMX = {"HX-Request": "true"}


@pytest.fixture(autouse=True)
def quick_hashes(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def browser_of(name):
    user = records.person(name)
    user.set_password(PASSWORD)
    user.save()
    client = Client(enforce_csrf_checks=True)
    client.force_login(user)
    return client


@pytest.fixture
def ada():
    records.publish_notes()
    return browser_of("ada")


def twin(client):
    """The same browser, as it is before an answer sets any cookie."""
    other = Client(enforce_csrf_checks=True)
    other.cookies = deepcopy(client.cookies)
    return other


def a_minute_later():
    Submission.objects.update(lapses_at=timezone.now() - timedelta(seconds=1))


def sign_in(client, page, name="ada"):
    address = page.redirect_chain[-1][0]
    return client.post(address, form_of(page) | {"username": name, "password": PASSWORD}, follow=True)


def send_kept(client, page):
    return client.post(elements(page, "form")[-2]["action"], form_of(page), follow=True)


def key_in(page):
    return re.search(r"twk_[\w-]{30,}", page.text)[0]


def test_every_form_that_posts_has_a_ticket():
    folder = Path(settings.TEMPLATES[0]["DIRS"][0])
    for path in folder.rglob("*.html"):
        for form in re.findall(r'<form[^>]* method="post".*?</form>', path.read_text(), re.S):
            assert "{% csrf_token %}" in form or "forms/cards.html" in form, path


def test_a_second_click_reports_the_success_of_the_first(ada):
    records.add_role("new", "*:read")
    form = opened(ada, "/publish/")
    first, second = (ada.post("/publish/", form, follow=True) for _ in range(2))
    assert Release.objects.count() == 2
    assert "Release 2 is live" in words(first)
    assert words(second).count("Release 2 is live") == 1
    assert SENT_TWICE in words(second)
    assert "notice error" not in second.text


@pytest.mark.parametrize(
    ("method", "address"), [("post", "/tool-outlook/notes/read"), ("get", "/approvals/")], ids=["preview", "poll"]
)
def test_a_request_in_the_background_leaves_the_receipt_to_the_next_page(ada, method, address):
    form = opened(ada, TOOL) | {"description": "Reads."}
    ada.post(TOOL, form)
    del form["submission"]
    between = getattr(ada, method)(address, form if method == "post" else {}, headers=HTMX)
    assert between.status_code == 200
    assert "Saved to the draft" not in between.text + between.get("HX-Trigger", "")
    assert words(ada.get(TOOL)).count("Saved to the draft") == 1
    assert "Saved to the draft" not in words(ada.get(TOOL))


def test_a_form_that_htmx_sends_twice_adds_its_receipt_once_to_those_that_wait(ada):
    ada.post(TOOL, opened(ada, TOOL) | {"description": "Reads."})
    records.agent()
    form = form_of(ada.get("/blocks/", headers=HTMX)) | {"kind": "agent", "target": "bot"}
    for _ in range(2):
        assert "HX-Redirect" in ada.post("/blocks/", form, headers=HTMX)
    page = words(ada.get(TOOL))
    assert [page.count(text) for text in ("Saved to the draft", "bot is blocked", SENT_TWICE)] == [1, 1, 1]


@pytest.mark.django_db(transaction=True)
@pytest.mark.both_databases
def test_forms_that_arrive_together_make_one_key_and_all_show_it(ada):
    form = opened(ada, "/agents/add/") | {"name": "bot", "role": "reader"}
    together = threading.Barrier(4)

    def send(client):
        together.wait()
        try:
            return client.post("/agents/add/", form)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        keys = {key_in(page) for page in pool.map(send, [twin(ada) for _ in range(4)])}
    assert len(keys) == Agent.objects.count() == 1


def test_a_later_reload_repeats_nothing_and_the_database_never_holds_the_key(ada):
    form = opened(ada, "/agents/add/") | {"name": "bot", "role": "reader"}
    key = key_in(ada.post("/agents/add/", form))
    assert key not in str(list(Submission.objects.values()))
    a_minute_later()
    prune_submissions()
    assert Submission.objects.get().content == ""
    page = ada.post("/agents/add/", form, follow=True)
    assert SENT_BEFORE in words(page)
    assert key not in page.text
    assert Agent.objects.count() == 1


def test_reloading_a_replaced_secret_does_not_replace_it_again(ada):
    add = "/notifications/add/?kind=webhook"
    ada.post(add, opened(ada, add) | {"name": "hook", "url": "http://127.0.0.1:9/hook", "events": "run.escalated"})
    page = f"/notifications/{Channel.objects.get().pk}/"
    form = opened(ada, page)
    first, again = (re.search(r"whsec_\S+", words(ada.post(f"{page}secret/", form)))[0] for _ in range(2))
    a_minute_later()
    prune_submissions()
    assert SENT_BEFORE in words(ada.post(f"{page}secret/", form, follow=True))
    assert (first, AuditEntry.objects.filter(action="channel.secret_replaced").count()) == (again, 1)


def test_only_the_browser_that_sent_a_form_gets_its_answer_again(ada):
    form = opened(ada, "/agents/add/") | {"name": "bot", "role": "reader"}
    key = key_in(ada.post("/agents/add/", form))
    assert key not in Client().post("/agents/add/", form, follow=True).text
    ada.post("/sign-out/", opened(ada, "/me/"))
    assert key not in ada.post("/agents/add/", form, follow=True).text


def test_a_form_counts_again_when_it_is_changed_or_shown_anew_or_was_refused(ada):
    form = opened(ada, "/account/") | {"label": "CI"}
    for sent in (form, form, form | {"label": "Laptop"}, opened(ada, "/account/") | {"label": "CI"}):
        ada.post("/account/tokens/", sent)
    assert User.objects.get(username="ada").api_tokens.count() == 3

    form = opened(ada, "/roles/_new/") | {"name": "reader"}
    assert ada.post("/roles/_new/", form).status_code == 422
    ada.post("/roles/reader/delete/", opened(ada, "/roles/reader/"))
    assert ada.post("/roles/_new/", form).status_code == 302


def test_a_form_that_broke_half_way_is_not_tried_again_blindly(ada, monkeypatch):
    form = opened(ada, TOOL) | {"description": "Reads."}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("console.web.tools.editor.after_saving", lambda *_, **__: 1 / 0)
        ada.post(TOOL, form)
    assert UNFINISHED in words(ada.post(TOOL, form, follow=True))


def test_a_double_click_on_an_invitation_or_a_new_password_leaves_one_signed_in(ada):
    link = f"/invitation/{create_sign_in_link(actor=Actor.operator(), user=records.person('ben'))}/"
    ben = Client(enforce_csrf_checks=True)
    form = opened(ben, link)
    twin(ben).post(link, form)
    assert ben.post(link, form, follow=True).request["PATH_INFO"] == "/account/"

    form = opened(ada, "/account/") | {"current": PASSWORD, "password": PASSWORD * 2, "again": PASSWORD * 2}
    twin(ada).post("/account/", form)
    assert "Your password is changed" in words(ada.post("/account/", form, follow=True))
    assert ada.get("/account/").status_code == 200


@pytest.mark.parametrize("lapse", ["expired", "cookies cleared"])
def test_typed_text_waits_through_a_lapsed_sign_in_and_is_saved_when_sent_anew(ada, lapse):
    form = opened(ada, TOOL) | {"description": "Reads <b>one</b> note.\r\n笔记."}
    SignIn.objects.all().delete() if lapse == "expired" else ada.cookies.clear()
    page = sign_in(ada, ada.post(TOOL, form, follow=True))
    assert "Reads <b>one</b> note. 笔记." in words(page)
    assert stored("notes/read") == {}
    assert "Saved to the draft" in words(send_kept(ada, page))
    assert stored("notes/read") == {"description": "Reads <b>one</b> note.\n笔记."}
    assert SENT_BEFORE in words(ada.get(page.request["PATH_INFO"], follow=True))


def test_a_kept_form_is_checked_like_any_other(ada):
    form = opened(ada, TOOL) | {"description": "Reads.", "cost": "dear"}
    SignIn.objects.all().delete()
    page = send_kept(ada, sign_in(ada, ada.post(TOOL, form, follow=True)))
    assert (marked(page), form_of(page)["description"]) == (["cost"], "Reads.")


def test_a_file_is_kept_too(ada):
    cases = SimpleUploadedFile("cases.csv", b"request,tool\nshow my note,notes/read\n")
    form = opened(ada, "/quality/tests/") | {"import": "1", "file": cases, "role": "reader"}
    SignIn.objects.all().delete()
    page = sign_in(ada, ada.post("/quality/tests/", form, follow=True))
    assert "cases.csv" in words(page)
    assert "show my note" in words(send_kept(ada, page))


def test_a_kept_form_is_its_senders_alone_and_shows_no_password(ada):
    form = opened(ada, "/account/") | {"current": PASSWORD, "password": "typed-secret", "again": "typed-secret"}
    browser_of("ben")
    ada.cookies.clear()
    asked = ada.post("/account/", form, follow=True)
    other = twin(ada)
    assert "Someone else filled in this form" in words(sign_in(other, asked, "ben"))
    page = sign_in(ada, asked)
    assert "Send it now" in words(page)
    assert "typed-secret" not in page.text + str(list(Submission.objects.values()))


def test_a_bare_action_leads_back_to_its_page_and_is_not_done(ada):
    agent = records.agent()
    page = f"/agents/{agent.pk}/?from=list"
    form = {name: text for name, text in opened(ada, page).items() if name in {"csrfmiddlewaretoken", "submission"}}
    SignIn.objects.all().delete()
    asked = ada.post(f"/agents/{agent.pk}/revoke/", form, follow=True, headers={"Referer": f"http://testserver{page}"})
    assert "nothing was done" in words(asked)
    assert sign_in(ada, asked).redirect_chain[-1][0] == page
    assert Agent.objects.get().status == "active"


def test_consent_is_asked_again_with_the_whole_request_of_the_client(ada):
    address = "/oauth/authorize/?client_id=sample&state=a%26b"
    form = opened(ada, "/me/") | {"role": "reader", "allow": "1"}
    ada.cookies.clear()
    assert sign_in(ada, ada.post(address, form, follow=True)).redirect_chain[0][0] == address


def test_a_post_from_another_site_is_neither_kept_nor_carried_out(ada):
    before = AuditEntry.objects.count()
    assert ada.post(TOOL, {"description": "x", "submission": "1.forged"}).status_code == 403
    assert (AuditEntry.objects.count(), Submission.objects.count()) == (before, 0)
