"""What a gate's condition compares with, as a person types it: `1,000`, `prod, staging`, or a JSON list."""

import re
from contextlib import suppress
from typing import Any

from registry.policy.schemas.editing import as_object, parameters_of
from registry.policy.schemas.samples import type_of
from registry.policy.text import jsontext
from registry.policy.tools.tool import Tool

TESTS = {
    "above": "is above",
    "below": "is below",
    "one_of": "is one of",
    "not_one_of": "is not one of",
    "outside": "is outside",
}
_NUMERIC = ("above", "below")
_THOUSANDS = re.compile(r"(?<![\w.])[1-9][0-9]{0,2},[0-9]{3}(?!\w)")


def argument_type(tool: Tool, argument: str) -> str:
    """A dotted name reaches into objects, and a list stands for its items, as in a condition."""
    root = node = tool.original["inputSchema"]
    for name in [argument] if argument in parameters_of(root) else argument.split("."):
        node = as_object((parameters_of(root) if node is root else node.get("properties", {})).get(name, {}))
        node = node["items"] if isinstance(node.get("items"), dict) else node
    return type_of(root, node)


def read_operand(test: str, text: str, takes: str) -> Any:
    """`takes` is the argument's type, which decides whether 5 is a number or text. Raises ValueError."""
    if test in _NUMERIC:
        plain = text.replace(",", "") if re.fullmatch(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", text) else text
        if type(number := _json_or_text(plain)) not in (int, float):
            raise ValueError("Give a number, such as 1000 or 0.5.")
        return number
    if text.startswith("["):
        values = _json_or_text(text)
        if not isinstance(values, list):
            raise ValueError('This is not a JSON list. Write it as ["a, b", "c"].')
    else:
        values = [word for part in text.split(",") if (word := part.strip())]
        if test != "outside" and takes != "string":
            if _THOUSANDS.search(text):
                raise ValueError("Here a comma parts two values. Write 1000 for one number, or 1, 200 for two.")
            values = [_json_or_text(word) for word in values]
    if not values:
        raise ValueError("Give one value, or several with commas between them.")
    if test == "outside" and not all(isinstance(value, str) and value for value in values):
        raise ValueError("Give folders, such as /srv/docs, /tmp.")
    return values


def show_operand(test: str, operand: Any, takes: str) -> str:
    """Text that `read_operand` reads back as exactly `operand`."""
    exact = jsontext.dumps(operand)
    if test in _NUMERIC:
        return exact
    plain = ", ".join(value if isinstance(value, str) else jsontext.dumps(value) for value in operand)
    with suppress(ValueError):
        if plain.isprintable() and jsontext.dumps(read_operand(test, plain, takes)) == exact:
            return plain
    return exact


def _json_or_text(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except ValueError:
        return text
