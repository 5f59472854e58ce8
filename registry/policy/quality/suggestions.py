"""Making logged text fit to be offered: masked, and told from what is there already."""

import re
import unicodedata
from collections import Counter
from typing import Any, get_args

from registry.policy.config.snapshot import Snapshot
from registry.policy.masks.mask import CannotMask, Mask, mask_of
from registry.policy.masks.patterns import PLACEHOLDER
from registry.policy.rules.entry import MaskKind
from registry.policy.schemas.editing import parameters_of
from registry.policy.text.jsontext import dumps, storable
from registry.policy.text.redaction import REDACTED, redact
from registry.policy.tools.tool import Tool

FEWEST_ERRORS = 3
"""Before a parameter's description is suggested. Once is chance."""
_LONGEST_REQUEST = 300
_LONGEST_VALUE = 80
_EXAMPLE_IN = {
    r"[\u3040-\u30ff]": ("例\uff1a", "。"),
    r"[\u4e00-\u9fff]": ("例如\uff1a", "。"),
    r"[\u0400-\u04ff]": ("Например: ", "."),
    "": ("For example: ", "."),
}
"""By the script of what is there: Japanese, Chinese, Russian or English."""
_SECRET_NAME = re.compile(r"(?i)pass(word|wd|phrase|code)|secret|token|credential|api.?key|private.?key|\b(pin|otp)\b")


def widest_mask(snapshot: Snapshot) -> Mask:
    """Every kind, and all that any rule hides from anybody: the text leaves the role that wrote it."""
    rules = snapshot.rules.values()
    patterns = frozenset(it for rule in rules for it in rule.patterns.items())
    return mask_of(frozenset(get_args(MaskKind)), patterns, frozenset(it for rule in rules for it in rule.drop))


def masked_request(mask: Mask, query: str) -> str:
    """Empty if nothing of use is left, or if it cannot be masked."""
    try:
        text = storable(" ".join(mask.message(query, Counter()).split())) if len(query) <= _LONGEST_REQUEST else ""
    except CannotMask:
        return ""
    return text if folded(PLACEHOLDER.sub("", text).replace(REDACTED, "")) else ""


def folded(request: str) -> str:
    """The same for two requests that differ only in letter case, spacing and punctuation."""
    letters = unicodedata.normalize("NFKC", request).casefold()
    return " ".join("".join(" " if unicodedata.category(it)[0] in "PZC" else it for it in letters).split())


def showable_value(mask: Mask, tool: Tool, parameter: str, value: Any) -> str:
    """As JSON. Empty if a mask would touch it, for agents copy an example, and a placeholder would be refused."""
    schema, text = parameters_of(tool.original["inputSchema"]).get(parameter, {}), dumps(value)
    is_secret = schema.get("writeOnly") or schema.get("format") == "password" or _SECRET_NAME.search(parameter)
    if value is None or is_secret or len(text) > _LONGEST_VALUE or not text.isprintable():
        return ""
    # Two brackets would be read as naming a tool.
    if REDACTED in text or PLACEHOLDER.search(text) or "[[" in text:
        return ""
    named = {"data": {parameter: value}}
    try:
        return text if mask.message(named, Counter()) == named == redact(named) else ""
    except CannotMask:
        return ""


def present_description(tool: Tool, parameter: str) -> str:
    own = tool.policy.parameters.get(parameter)
    if own and own.description is not None:
        return own.description
    return str(parameters_of(tool.original["inputSchema"]).get(parameter, {}).get("description", ""))


def proposed_description(tool: Tool, parameter: str, rule: str, value: str) -> str | None:
    """What it says now, with what it lacks. None if it lacks neither, or agents no longer give the parameter."""
    if parameter not in parameters_of(tool.original["inputSchema"]) or parameter in tool.supplied:
        return None
    present = present_description(tool, parameter).strip()
    prose = present or tool.original.get("description", "")
    example, stop = next(it for script, it in _EXAMPLE_IN.items() if re.search(script, prose))
    sentences = [f"It {rule}." if rule else "", f"{example}{value}{stop}" if value else ""]
    if not (lacking := [it for it in sentences if it not in present]):
        return None
    ending = stop if present[-1:].isalnum() else ""
    return " ".join([present + ending, *lacking]).strip()
