"""The tools, resources and prompts that the official suite's scenarios ask a server to have."""

import json

from tests.support.upstreams.fake import PNG, text
from tests.support.upstreams.library import ROOTS, Library, form, sample

_IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
_CHOICES = [{"const": "one", "title": "One"}, {"const": "two", "title": "Two"}]
_PLAIN = {"type": "string", "enum": ["option1", "option2", "option3"]}
_DEFAULTS = form(
    "Check these.",
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
_ENUMS = form(
    "Choose.",
    untitledSingle=_PLAIN,
    titledSingle={"type": "string", "oneOf": _CHOICES},
    legacyEnum={**_PLAIN, "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": _PLAIN},
    titledMulti={"type": "array", "items": {"anyOf": _CHOICES}},
)


def _words(words):
    return {"type": "text", "text": words}


def _embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def _asking(*rounds):
    return lambda call: f"state-ok {json.dumps([call.ask(**requests) for requests in rounds])}"


def _logging(call):
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        call.log(line)
    return "logged"


def _progress(call):
    for done in (0, 50, 100):
        call.progress(done, 100)
    return "done"


def _as_capable(call):
    offered = {"sampling": sample("Hello?"), "elicitation": form("Name?")}
    return json.dumps(call.ask(**{name: request for name, request in offered.items() if name in call.capabilities}))


def conformance_upstream(era, change_tools):
    """An upstream's new tool is not served until it is accepted, so `change_tools` plays the admin's part."""
    library = Library(era)

    def change_prompts(call):
        library.prompts[f"added_{next(library.numbers)}"] = lambda call: []
        library.announce("prompts")
        return "changed"

    name = {"user_name": form("What is your name?")}
    handlers = {
        "simple_text": lambda call: "This is a simple text response for testing.",
        "image_content": lambda call: [_IMAGE],
        "audio_content": lambda call: [{"type": "audio", "data": "UklGRiQAAABXQVZF", "mimeType": "audio/wav"}],
        "embedded_resource": lambda call: [_embedded("test://embedded-resource")],
        "multiple_content_types": lambda call: [_words("Three kinds:"), _IMAGE, _embedded("test://mixed")],
        "error_handling": lambda call: {**text("This tool always fails."), "isError": True},
        "tool_with_logging": _logging,
        "logging_tool": _logging,
        "tool_with_progress": _progress,
        "elicitation_sep1034_defaults": _asking({"defaults": _DEFAULTS}),
        "elicitation_sep1330_enums": _asking({"enums": _ENUMS}),
        "missing_capability": _asking({"greeting": sample("Hello?")}),
        "streaming_elicitation": _asking(name),
        "trigger_tool_change": lambda call: change_tools() or "changed",
        "trigger_prompt_change": change_prompts,
        "input_required_result_elicitation": _asking(name),
        "input_required_result_sampling": _asking({"capital_question": sample("What is the capital of France?")}),
        "input_required_result_list_roots": _asking({"client_roots": ROOTS}),
        "input_required_result_request_state": _asking({"confirm": form("Sure?", ok={"type": "boolean"})}),
        "input_required_result_multiple_inputs": _asking({**name, "greeting": sample("Hi?"), "client_roots": ROOTS}),
        "input_required_result_multi_round": _asking({"step1": form("Name?")}, {"step2": form("Colour?")}),
        "input_required_result_tampered_state": _asking(name),
        "input_required_result_capabilities": _as_capable,
    }
    for suffix, handler in handlers.items():
        library.add(f"test_{suffix}", handler)
    library.add("test_sampling", lambda call: str(call.ask(it=sample(call.arguments["prompt"]))), prompt="string")
    library.add("test_elicitation", lambda call: str(call.ask(it=form(call.arguments["message"]))), message="string")
    library.resources = {
        "test://static-text": {"mimeType": "text/plain", "text": "This is the content of the static text resource."},
        "test://static-binary": {"mimeType": "image/png", "blob": PNG},
        "test://template/123/data": {"mimeType": "application/json", "text": '{"id":"123"}'},
        "test://watched-resource": "Watched.",
    }
    library.templates = {"test://template/{id}/data": ["123"]}
    library.prompts = {
        "test_simple_prompt": lambda call: [_words("This is a simple prompt for testing.")],
        "test_prompt_with_arguments": lambda call: [_words(f"Prompt with arguments: {call.arguments}")],
        "test_prompt_with_embedded_resource": lambda call: [_embedded(call.arguments["resourceUri"])],
        "test_prompt_with_image": lambda call: [_IMAGE, _words("Please analyze the image above.")],
        "test_input_required_result_prompt": lambda call: [_words(str(call.ask(user_context=form("Context?"))))],
    }
    return library
