"""The engine of gates and rules: finding an argument's values, and testing one. What cannot be told fails a test."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from registry.policy.text.jsontext import Json, dumps

Test = Callable[[Any], bool]

MISSING = object()
"""Stands where the path ends early."""
MISSHAPEN = object()
"""Stands where the path meets something that is no object, such as JSON in a string, which a server may yet parse."""

_CLIMBS = r"""(?:^|[/\\])[\s"']*\.\.[\s"']*(?:[/\\]|$)"""
# What an upstream might read differently from us: escapes, Windows separators, variables, control characters.
_AMBIGUOUS_PATH = re.compile(rf"[\\$\x00-\x1f]|%[0-9A-Fa-f]{{2}}|^~|://|{_CLIMBS}")
_PLAIN_PATH = re.compile(r"(?:/[\w-][\w.-]*+)++")
_ESCAPES_A_GLOB = re.compile(rf"[\x00-\x1f\x7f]|%(?:2[5EeFf]|5[Cc])|{_CLIMBS}")
_MAY_ESCAPE = re.compile(r"[\x00-\x1f\x7f%]")
_ADDRESS = re.compile(r"[\w.+'=-]+@[\w.-]+")
_AUTHORITY = re.compile(r"[^/]*://[^/?#]*")
_HOST = r"(?P<host>[\w-]++(?:\.[\w-]++)*+|\[[0-9a-f:.]++\])\.?(?::(?P<port>[0-9]{1,5}))?"
_BARE_HOST = re.compile(_HOST)
# Narrower than any URL parser, since parsers disagree about user names, backslashes, escapes and spaces.
_URL = re.compile(rf"(?P<scheme>https?|wss?)://{_HOST}(?:[/?#][^\\\s\x00-\x1f\x7f]*+)?")
_USUAL_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443"}


def _threshold(value: Any) -> Any:
    if type(value) not in (int, float):
        raise ValueError("Give a number, with no quotes or separators.")
    return value


Threshold = Annotated[int | float, BeforeValidator(_threshold)]


def values_of(arguments: Json, name: str) -> list[Any]:
    """A dotted name reaches into objects, and a list gives each of its items."""
    # A name with a dot in it is read both ways, so that the agent cannot choose the one that suits it.
    flat = [arguments[name]] if "." in name and name in arguments else []
    nested = list(_values_at(arguments, name.split(".")))
    holds_json = str(arguments.get(name.partition(".")[0])).lstrip().startswith(("{", "[")) if flat else False
    return flat if flat and (nested == [MISSING] or (nested == [MISSHAPEN] and not holds_json)) else flat + nested


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    if isinstance(value, list) and value:
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict):
        if path[0] not in value:
            yield MISSING
        # Some servers read names in any letter case, and take the last.
        wanted = path[0].casefold()
        for name in value:
            if name.casefold() == wanted:
                yield from _values_at(value[name], path[1:])
    else:
        yield MISSING if value == [] else MISSHAPEN


def one_of(allowed: Iterable[Any]) -> Test:
    """Exactly as listed: a server that tells letter cases apart would take any other spelling for another thing."""
    texts, words = set(map(dumps, allowed)), {it for it in allowed if isinstance(it, str)}
    return lambda value: value in words if isinstance(value, str) else dumps(value) in texts


def not_one_of(barred: Iterable[Any]) -> Test:
    """In any letter case, and of a type that is listed: a server may take "1" for 1."""
    kinds, folded = set(map(_kind, barred)), list(map(_folded, barred))
    words = {it for it in folded if isinstance(it, str)}

    def test(value: Any) -> bool:
        if words and type(value) is str:
            return value.strip().casefold() not in words
        return _kind(value) in kinds and _folded(value) not in folded

    return test


def at_least(least: float) -> Test:
    return lambda value: type(value) in (int, float) and value >= least


def at_most(most: float) -> Test:
    return lambda value: type(value) in (int, float) and value <= most


def _kind(value: Any) -> str:
    return "number" if type(value) in (int, float) else type(value).__name__


def _folded(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value


def within(folders: Iterable[str]) -> Test:
    """By the text alone: a symbolic link inside a folder is not seen."""
    roots = set(map(posixpath.normpath, folders))
    starts = tuple(root.rstrip("/") + "/" for root in roots)

    def test(path: Any) -> bool:
        if not isinstance(path, str):
            return False
        if not _PLAIN_PATH.fullmatch(path):
            if _AMBIGUOUS_PATH.search(path):
                return False
            path = posixpath.normpath(path)
        return path.startswith(starts) or path in roots

    return test


def matches(globs: Iterable[str]) -> Test:
    """A wildcard never stands for a way out: `..`, a second line, a second recipient, or the end of a URL's host."""
    tests = [_glob(glob) for glob in globs]
    addresses = [_glob(glob.lower()) for glob in globs if _is_of_addresses(glob)]
    others = [test for glob, test in zip(globs, tests, strict=True) if not _is_of_addresses(glob)]

    def is_allowed_address(text: str) -> bool:
        return bool(_ADDRESS.fullmatch(text)) and any(test(text.lower()) for test in addresses)

    def test(value: Any) -> bool:
        if not isinstance(value, str) or (
            (".." in value or _MAY_ESCAPE.search(value)) and _ESCAPES_A_GLOB.search(value)
        ):
            return False
        for other in others:
            if other(value):
                return True
        return bool(addresses) and all(is_allowed_address(part.strip(" ")) for part in re.split("[,;]", value))

    return test


def _is_of_addresses(glob: str) -> bool:
    return "@" in glob[1:] and not re.search(r"[/:\s]", glob)


def _glob(glob: str) -> Callable[[str], Any]:
    whole = re.compile(fnmatch.translate(glob)).match
    if not (start := _AUTHORITY.match(glob)):
        return whole
    authority = re.compile(fnmatch.translate(start[0])).match

    def test(url: str) -> Any:
        own = _AUTHORITY.match(url)
        return own and not re.search(r"[@\\\s]", own[0]) and authority(own[0]) and whole(url)

    return test


def is_host_pattern(pattern: str) -> bool:
    return bool(_BARE_HOST.fullmatch(pattern.lower().removeprefix("*.")))


def hosts(patterns: Iterable[str]) -> Test:
    """`*.example.com` is every host below that one. A pattern with no port allows any."""
    exact, below = set(), []
    for pattern in patterns:
        parts = _BARE_HOST.fullmatch(pattern.lower().removeprefix("*."))
        assert parts
        if pattern.startswith("*."):
            below.append((f".{parts['host']}", parts["port"]))
        else:
            exact.add((parts["host"], parts["port"]))

    def test(value: Any) -> bool:
        if not isinstance(value, str):
            return False
        url = _URL.fullmatch(text := value.lower())
        if not (found := url or _BARE_HOST.fullmatch(text)):
            return False
        host, port = found["host"], found["port"] or (url and _USUAL_PORTS[url["scheme"]])
        if (host, None) in exact or (host, port) in exact:
            return True
        return any(host.endswith(end) and host[: -len(end)].isascii() and only in (None, port) for end, only in below)

    return test
