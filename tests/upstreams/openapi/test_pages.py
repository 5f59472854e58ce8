import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from console.web.upstreams.importing import watched_by
from registry.selectors.releases.draft import draft_snapshot
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.access import Actor
from tests.support.pages import MARKUP, elements, signed_in, submit, words
from tests.support.policy import person
from tests.support.upstreams.http_api import FakeApi, pets

ADD, EDIT = "/upstreams/-/add/?kind=openapi", "/upstreams/pets/edit/"
pytestmark = pytest.mark.django_db


def upload(described):
    return SimpleUploadedFile("pets.json", json.dumps(described).encode())


def secrets():
    return [value for values in upstream_secrets().values() for value in values.values()]


def test_an_api_is_imported_by_url_and_its_secret_stays_with_its_origin():
    admin = signed_in("admin")
    with FakeApi() as api, FakeApi() as other:
        done = submit(admin, ADD, name="pets", openapi=api.document_url, way="bearer", credential="sample-token")
        assert "pets has 6 tools in the draft" in words(done)
        assert "sample-token" not in admin.get(EDIT).content.decode()
        submit(admin, EDIT, timeout="5")
        assert (draft_snapshot().upstreams["pets"].timeout, secrets()) == (5, ["sample-token"])
        for moved in (
            {"base_url": other.url},
            {"base_url": api.url, "openapi": other.document_url + "?${PETS_BEARER}"},
        ):
            refused = submit(admin, EDIT, **moved)
            assert refused.status_code == 422 and "Enter the value itself" in words(refused)
        assert not other.document_requests
    matrix = words(admin.get("/tools/?tag=owners"))
    assert "pets_listOwners" in matrix and "pets_getPet" not in matrix


def test_an_upload_lists_what_was_skipped_and_a_later_one_waits_in_the_inbox():
    admin, described = signed_in("admin"), pets()
    described["paths"][f"/{MARKUP}"] = {"get": {"parameters": [{"$ref": "other.yaml"}]}}
    submit(admin, ADD, name="pets", document=upload(described))
    page = admin.get("/upstreams/pets/")
    assert f"GET /{MARKUP}: It refers to 'other.yaml'" in words(page) and "Calls fail until" in words(page)
    assert not [image for image in elements(page, "img") if "onerror" in image]

    described["paths"]["/people"] = described["paths"].pop("/owners")
    submit(admin, EDIT, document=upload(described), base_url="http://127.0.0.1:9/v1")
    assert "toolweir/http.path" in words(admin.get("/inbox/"))


@pytest.mark.parametrize(
    "given,message",
    [
        ({}, "or upload it"),
        ({"openapi": __file__}, "Give a URL that starts with"),
        ({"openapi": f"file://{__file__}"}, "Give a whole http or https address"),
        ({"document": {"tools": []}}, "not an API description"),
        ({"document": pets(), "way": "query", "credential": "x"}, "the name that the key is sent under"),
        ({"document": pets(), "way": "bearer", "credential": "x"}, "Give the API's address"),
    ],
)
def test_a_form_that_cannot_be_used_says_why_and_stores_nothing(given, message):
    files = {"document": upload(given["document"])} if "document" in given else {}
    response = submit(signed_in("admin"), ADD, name="pets", **given | files)
    assert response.status_code == 422 and message in words(response)
    assert not draft_snapshot().upstreams


def test_the_page_can_ask_how_far_its_own_import_has_come(client):
    admin = person("admin")
    client.force_login(admin)
    with watched_by(Actor.of(admin)) as progress:
        progress("Read 500 of 900 operations.")
        assert client.get("/upstreams/-/progress/").content == b"Read 500 of 900 operations."
        assert signed_in("admin").get("/upstreams/-/progress/").content == b""
    assert client.get("/upstreams/-/progress/").content == b""
