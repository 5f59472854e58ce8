"""Why a call's arguments do not fit the tool's schema, in sentences that a model can act on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from jsonschema_rs import ValidationError

from registry.policy.errors import did_you_mean
from registry.policy.schemas.references import References
from registry.policy.schemas.validators import Validator
from registry.policy.text.jsontext import Json, dumps, has_surrogates, storable

MAX_ERRORS = 5
_MAX_LISTED = 15
_TYPES = {"object": "an object", "array": "an array", "integer": "an integer", "null": "null"}
_RULES = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have at least {} item(s)",
    "maxItems": "must have at most {} item(s)",
    "additionalItems": "must have at most {} item(s)",
    "minProperties": "must have at least {} field(s)",
    "maxProperties": "must have at most {} field(s)",
    "pattern": "must match the pattern {}",
    "uniqueItems": "must not repeat an item",
    "falseSchema": "is not allowed; leave it out",
    "contains": "lacks an item of the kind that the schema asks for",
    "propertyNames": "has a field whose name is not allowed",
    "not": "has a value that the schema rules out",
}

Steps = Sequence[str | int]


def argument_errors(validator: Validator, schema: Json, arguments: Any) -> list[str]:
    """Empty when the arguments are valid; otherwise up to MAX_ERRORS sentences."""
    # The validator only notices a lone surrogate in the strings that it has a rule for.
    if has_surrogates(arguments):
        return [
            f"{_field(path)} holds half of a surrogate pair, which is not valid Unicode. Send the whole character."
            for path in islice(_broken_text(arguments, ()), MAX_ERRORS)
        ]
    try:
        if validator.is_valid(arguments):
            return []
        errors = list(islice(validator.iter_errors(arguments), 4 * MAX_ERRORS))
    except ValueError as error:
        return [f"The arguments could not be checked: {storable(str(error), 100)}."]
    sentences = list(dict.fromkeys(islice(_explain_all(errors, References(schema)), 4 * MAX_ERRORS)))
    if len(sentences) > MAX_ERRORS:
        sentences[MAX_ERRORS - 1 :] = [f"{sentences[MAX_ERRORS - 1]} There are more errors besides."]
    return sentences or ["The arguments do not fit the tool's input schema."]


def _broken_text(value: Any, path: Steps) -> Iterator[Steps]:
    if isinstance(value, str) and has_surrogates(value):
        yield path
    elif isinstance(value, dict | list):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _broken_text(step, (*path, step))
            yield from _broken_text(member, (*path, step))


def _explain_all(errors: Iterable[ValidationError], references: References) -> Iterator[str]:
    for error in errors:
        yield from _explain(error, references)


def _explain(error: ValidationError, references: References) -> Iterator[str]:
    kind, details, path = error.kind.name, error.kind.as_dict(), error.instance_path
    if kind == "required":
        yield _missing(error, details["property"], references)
    elif kind in ("additionalProperties", "unevaluatedProperties"):
        known = _known_names(references, path)
        for name in details["unexpected"]:
            listed = f" Known: {_listed(known)}." if known else ""
            yield f"{_field([*path, name])} is not a known parameter.{_nearest(name, known) or listed}"
    elif kind in ("anyOf", "oneOf"):
        yield from _explain_choice(error, references)
    elif expected := _expected(error):
        hint = _nearest(error.instance, details.get("options", ()))
        yield f"{_field(path)} must be {expected}, not {_shown(error.instance)}.{hint}"
    elif kind in _RULES and not isinstance(details.get("error"), str):
        yield f"{_field(path)} {_RULES[kind].format(storable(str(next(iter(details.values()), '')), 120))}."
    else:
        yield f"{_field(path)} does not satisfy the schema's {kind} rule."


def _missing(error: ValidationError, name: str, references: References) -> str:
    known = _known_names(references, error.instance_path)
    given = error.instance if isinstance(error.instance, dict) else {}
    strays = (key for key in islice(given, 50) if key not in known)
    misspelt = next((key for key in strays if did_you_mean(key, [name], cutoff=0.7)), None)
    hint = f" You sent {_shown(misspelt)}; rename it." if misspelt else ""
    return f"{_field([*error.instance_path, name])} is required.{hint}"


def _explain_choice(error: ValidationError, references: References) -> Iterator[str]:
    branches: list[list[ValidationError]] = getattr(error.kind, "context", [])
    path = error.instance_path
    if not branches or not all(branches):
        yield f"{_field(path)} matches more than one of the allowed forms; it must match exactly one."
        return
    # A branch that refuses the value outright, for its type or as a constant, is not the one that was meant.
    refusals = [next((e for e in branch if e.instance_path == path and _expected(e)), None) for branch in branches]
    near = [branch for branch, refusal in zip(branches, refusals, strict=True) if refusal is None]
    if not near:
        forms = list(dict.fromkeys(_expected(refusal) for refusal in refusals if refusal is not None))
        more = " or another allowed form" if len(forms) > _MAX_LISTED else ""
        expected = storable(" or ".join(forms[:_MAX_LISTED]), 400)
        yield f"{_field(path)} must be {expected}{more}, not {_shown(error.instance)}."
        return
    best = min(map(_distance, near))
    tied = [branch for branch in near if _distance(branch) == best]
    firsts = [branch[0] for branch in tied]
    if len(tied) > 1 and best[1] == 1 and all(e.kind.name == "required" and e.instance_path == path for e in firsts):
        yield f"{_field(path)} must have one of {_listed([e.kind.as_dict()['property'] for e in firsts])}."
    elif len(tied) > 1 and (tags := _tags(near)):
        allowed = _listed([value for tag in tags for value in _allowed(tag)])
        yield f"{_field(tags[0].instance_path)} must be one of {allowed}, not {_shown(tags[0].instance)}."
    else:
        yield from _explain_all(tied[0], references)


def _allowed(error: ValidationError) -> list[Any]:
    details = error.kind.as_dict()
    return [details["expected_value"]] if "expected_value" in details else list(details.get("options", ()))


def _distance(branch: list[ValidationError]) -> tuple[int, int]:
    """A field with one allowed value tells the branches apart, so a wrong one outweighs every other error."""
    return sum(len(_allowed(error)) == 1 for error in branch), len(branch)


def _tags(branches: list[list[ValidationError]]) -> list[ValidationError]:
    """If every branch refuses the same field for its value, those errors."""
    tags = [next((error for error in branch if _allowed(error)), None) for branch in branches]
    found = [tag for tag in tags if tag is not None]
    return found if len(found) == len(tags) and len({tuple(tag.instance_path) for tag in found}) == 1 else []


def _expected(error: ValidationError) -> str:
    if error.kind.name == "type":
        kinds = sorted(error.kind.as_dict()["types"], key=lambda kind: kind == "null")
        return " or ".join(_TYPES.get(kind, f"a {kind}") for kind in kinds)
    allowed = _allowed(error)
    return ("one of " if len(allowed) > 1 else "") + _listed(allowed)


def _known_names(references: References, path: Steps) -> list[str]:
    applying = references.applying(())
    for step in path:
        applying = references.inside(applying, step)
    return list(dict.fromkeys(name for _, node in applying for name in node.get("properties", ())))


def _nearest(value: Any, known: Iterable[Any]) -> str:
    names = (name for name in known if isinstance(name, str) and len(name) <= 100)
    return did_you_mean(value, names, cutoff=0.6) if isinstance(value, str) else ""


def _field(path: Steps) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{storable(step, 60)}" for step in path)
    return f"`{storable(text.removeprefix('.'), 200)}`" if path else "The arguments"


def _listed(values: Sequence[Any]) -> str:
    rest = f" and {len(values) - _MAX_LISTED} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(map(_shown, values[:_MAX_LISTED])) + rest


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    if isinstance(value, str) and len(value) > 60:
        return f"a string of {len(value):,} characters"
    return dumps(value) if value is None or isinstance(value, str | bool) else storable(str(value), 40)
