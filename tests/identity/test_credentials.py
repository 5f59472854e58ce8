from django.contrib.auth.models import User

from tests.support.policy import PASSWORD


def test_a_key_is_shown_once_works_and_stops_when_expired_or_revoked(api, published, server):
    made = api.post("agents/", {"name": "bot", "role": "reader", "user": api.user.username}, 201)
    address, client = f"agents/{made['id']}/", server.client(made["key"])
    assert all(made["key"] in setting["text"] for setting in made["clients"])
    assert client.tools() == api.get("preview/?role=reader")["tools"]
    assert made["key"] not in api.send("get", address).text

    assert api.patch(address, {"expires_at": "2020-01-01T00:00:00Z"})["status"] == "expired"
    assert client.post("tools/list").status_code == 401
    assert api.patch(address, {"expires_at": None})["status"] == "active"

    block = api.post("blocks/", {"kind": "tool", "target": "notes/echo"}, 201)
    client.call("notes_echo", text="first")
    api.delete(f"blocks/{block['id']}/", expect=204)
    client.call("notes_echo", text="second")
    calls = [(call["arguments"], call["outcome"]) for call in api.get("calls/?agent=bot")["results"]]
    assert calls == [({"text": "second"}, "ok"), ({"text": "first"}, "blocked")]

    assert api.post(f"{address}revoke/")["status"] == "revoked"
    assert client.post("tools/list").status_code == 401


def test_revoking_an_old_key_again_spares_the_new_one_of_that_name(api, catalog):
    old = api.post("agents/", {"name": "bot", "role": "reader"})["id"]
    api.post(f"agents/{old}/revoke/")
    api.post("agents/", {"name": "bot", "role": "reader"})
    api.post(f"agents/{old}/revoke/", expect=409)
    assert api.column("agents/", "status") == ["active", "revoked"]


def test_a_person_is_added_invited_and_deactivated(api):
    assert api.post("users/", {"username": "sample", "groups": ["viewer"]}, 201)["groups"] == ["viewer"]
    assert "/invitation/twl_" in api.post("users/sample/link/", expect=201)["url"]
    edited = api.patch("users/sample/", {"groups": ["editor", "reviewer"], "active": False})
    assert (edited["groups"], edited["active"]) == (["editor", "reviewer"], False)
    api.post("users/sample/link/", expect=409)
    assert "only admin" in api.patch(f"users/{api.user.username}/", {"groups": []}, 409)["detail"]


def test_people_manage_their_own_tokens_only(api, api_as):
    viewer = api_as("viewer")
    made = viewer.post("tokens/", {"label": "script"}, 201)
    script = api_as(token=made["token"])
    assert script.get("me/")["username"] == viewer.user.username
    assert made["token"] not in viewer.send("get", "tokens/").text
    api.delete(f"tokens/{made['id']}/", expect=404)
    viewer.delete(f"tokens/{made['id']}/", expect=204)
    script.get("me/", expect=401)


def test_a_password_changes_only_with_the_current_one(api):
    assert "current" in api.post("me/password/", {"current": "wrong", "password": "another pass phrase"}, 400)["fields"]
    api.post("me/password/", {"current": PASSWORD, "password": "another pass phrase"}, 204)
    assert User.objects.get(pk=api.user.pk).check_password("another pass phrase")
