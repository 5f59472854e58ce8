import yaml

from tests.support.upstreams.http_api import FakeApi, pets


def test_an_api_is_added_by_url_and_its_secret_is_not_shown(api):
    with FakeApi() as fake:
        added = api.post("upstreams/", {"name": "pets", "openapi": fake.document_url, "auth": {"bearer": "sample-1"}})
        assert (added["kind"], added["tool_count"], added["auth"]["bearer"]) == ("openapi", 6, "${PETS_BEARER}")
        assert api.put("upstreams/pets/", added)["error"] == ""
    assert api.column("tools/?tags=owners", "key") == ["pets/listOwners"]


def test_a_document_is_uploaded_as_yaml_and_a_path_on_the_server_is_refused(api, catalog):
    data = yaml.safe_dump(pets()).encode()
    assert api.send("put", "upstreams/pets/openapi/", data, "application/yaml").json()["tools"] == 6
    assert api.patch("upstreams/pets/", {"base_url": "http://127.0.0.1:9", "auth": {"api_key": "k"}})["tool_count"] == 6
    assert api.post("upstreams/pets/sync/")["error"] == ""
    api.patch("upstreams/pets/", {"openapi": __file__}, 400)
    api.put("upstreams/notes/openapi/", data, 409)
