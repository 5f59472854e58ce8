import base64
import email
import json
import random
from urllib.parse import unquote

import pytest

from registry.policy.upstreams.openapi.document import read_document
from registry.policy.upstreams.openapi.request import build_request
from registry.policy.upstreams.openapi.response import result_of
from registry.policy.upstreams.openapi.route import ROUTE
from registry.policy.upstreams.openapi.styles import FORM, MULTIPART, Unsendable
from registry.policy.upstreams.openapi.tools import tools_of
from tests.support.clients import text_of
from tests.support.upstreams.http_api import body_of, parameter

LIST, OBJECT = ["a", "b,c"], {"R": 1, "G": True}


def request_for(operation, arguments, path="/it", version="openapi", reserved=()):
    described = {version: "3.0.3" if version == "openapi" else "2.0", "paths": {path: {"post": operation}}}
    (tool,) = tools_of(read_document(json.dumps(described).encode()))
    assert arguments.keys() <= tool["inputSchema"]["properties"].keys()
    return build_request(tool[ROUTE], arguments, reserved)


@pytest.mark.parametrize(
    "location,style,explode,value,written",
    [
        ("path", "simple", False, LIST, "/a,b%2Cc"),
        ("path", "simple", True, OBJECT, "/R=1,G=true"),
        ("path", "simple", False, 3.0, "/3"),
        ("path", "label", True, LIST, "/.a.b%2Cc"),
        ("path", "label", False, OBJECT, "/.R,1,G,true"),
        ("path", "matrix", False, LIST, "/;it=a,b%2Cc"),
        ("path", "matrix", True, OBJECT, "/;R=1;G=true"),
        ("query", "form", True, LIST, "it=a&it=b%2Cc"),
        ("query", "form", False, OBJECT, "it=R,1,G,true"),
        ("query", "form", True, OBJECT, "R=1&G=true"),
        ("query", "form", True, "é &=", "it=%C3%A9%20%26%3D"),
        ("query", "spaceDelimited", False, LIST, "it=a%20b%2Cc"),
        ("query", "pipeDelimited", False, LIST, "it=a%7Cb%2Cc"),
        ("query", "deepObject", True, OBJECT, "it%5BR%5D=1&it%5BG%5D=true"),
        ("header", "simple", False, [1, 2], "1,2"),
        ("cookie", "form", True, "a; admin=1", "it=a%3B%20admin%3D1"),
    ],
)
def test_a_parameter_is_written_in_its_style(location, style, explode, value, written):
    operation = {"parameters": [parameter("it", location, style=style, explode=explode)]}
    request = request_for(operation, {"it": value}, "/{it}" if location == "path" else "/")
    sent = {"path": [request.path], "query": request.query, "cookie": request.cookies}
    assert "&".join(sent.get(location) or [request.headers["it"]]) == written


def test_swagger_collections_and_form_fields_follow_their_format():
    parameters = [
        {"name": "a", "in": "query", "type": "array"},
        {"name": "b", "in": "query", "type": "array", "collectionFormat": "multi"},
        {"name": "c", "in": "formData", "type": "array"},
    ]
    request = request_for({"parameters": parameters}, {name: [1, 2] for name in "abc"}, version="swagger")
    assert (request.query, request.body, request.headers["content-type"]) == (["a=1,2", "b=1", "b=2"], b"c=1,2", FORM)


def test_no_value_leaves_its_segment_of_the_path():
    chance, sent = random.Random(3), 0
    for _ in range(500):
        value = "".join(chance.choices([".", "..", "/", "\\", "%2e", "?", "#", ";", "a", "\n"], k=chance.randrange(4)))
        try:
            path = request_for({}, {"id": value}, "/pets/{id}/toys").path
        except Unsendable:
            continue
        _, pets, segment, toys = path.split("/")
        assert (pets, unquote(segment), toys) == ("pets", value, "toys") and not {*"?#;\\\n"} & {*segment}
        assert ".." not in unquote(path).split("/")
        sent += 1
    assert sent > 250


def test_an_argument_cannot_add_a_header_or_pose_as_another_parameter():
    operation = {"parameters": [parameter("note", "header"), parameter("team", "query"), parameter("more", "query")]}
    for arguments in ({"note": "a\r\nX-Admin: 1"}, {"more": {"team": "other"}}, {"more": {"key": "mine"}}):
        with pytest.raises(Unsendable):
            request_for(operation, arguments, reserved={("query", "key")})
    assert "note" not in request_for(operation, {"note": "mine"}, reserved={("header", "note")}).headers


def test_one_name_in_two_places_is_two_arguments():
    operation = {"parameters": [parameter("id", "query"), parameter("id", "path")]}
    request = request_for(operation, {"id": "a", "id_query": "b"}, "/pets/{id}")
    assert (request.path, request.query) == ("/pets/a", ["id=b"])


def test_a_multipart_body_carries_files_and_fields():
    fields = {"photo": {"type": "string", "format": "binary"}, "about": {"type": "object"}, "tags": {"type": "array"}}
    photo = {"filename": 'a"\r\n.png', "base64": base64.b64encode(b"\x89\0").decode()}
    operation = {"requestBody": body_of({"properties": fields}, MULTIPART)}
    request = request_for(operation, {"photo": photo, "about": {"a": 1}, "tags": ["x", "y"]})
    message = email.message_from_bytes(
        f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode() + request.body
    )
    assert [(it.get_filename(), it["content-type"], it.get_payload(decode=True)) for it in message.get_payload()] == [
        ("a%22%0D%0A.png", "image/png", b"\x89\0"),
        (None, "application/json", b'{"a":1}'),
        (None, None, b"x"),
        (None, None, b"y"),
    ]
    with pytest.raises(Unsendable, match="not valid base64"):
        request_for(operation, {"photo": {"base64": "é"}})


def test_a_body_may_be_text_or_null_or_left_out():
    assert request_for({"requestBody": body_of({}, "text/xml")}, {"body": "<a/>"}).body == b"<a/>"
    optional = {"requestBody": body_of({"properties": {"a": {}}, "required": ["a"]}) | {"required": False}}
    assert (request_for(optional, {}).body, request_for(optional, {"body": None}).body) == (None, b"null")


@pytest.mark.parametrize(
    "content_type,body,text",
    [
        ("application/json", b'{\n "a": 1.10,\n "b": "x \\" y"\n}', '{"a":1.10,"b":"x \\" y"}'),
        ("application/json", b"not JSON\nat all", "not JSON\nat all"),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("text/plain; charset=nonsense", b"a\xff\0", "a\ufffd\ufffd"),
        ("", b"\xef\xbb\xbfplain", "plain"),
    ],
)
def test_a_response_is_read_as_it_was_sent(content_type, body, text):
    assert text_of(result_of("GET", 200, {"content-type": content_type}, body, is_read=True)) == text


def test_bytes_become_a_resource_and_a_head_gives_its_headers():
    (block,) = result_of("GET", 200, {"content-type": "application/zip"}, b"PK\0\xff", is_read=True)["content"]
    assert base64.b64decode(block["resource"]["blob"]) == b"PK\0\xff"
    assert "content-length: 9" in text_of(result_of("HEAD", 200, {"content-length": "9"}, b"", is_read=True))
