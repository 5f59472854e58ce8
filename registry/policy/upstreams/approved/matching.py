"""Recognises an approved server in a client's entry. Its settings are taken, and the pasted command never runs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from registry.policy.errors import Invalid
from registry.policy.upstreams.approved.commands import VARIABLE, ApprovedServer, Piece, program_name

_RUNNERS = {
    "npm": ("npx", "bunx", "pnpm", "pnpx", "yarn", "npm"),
    "pypi": ("uvx", "uv", "pipx"),
    "oci": ("docker", "podman"),
    "nuget": ("dnx", "dotnet"),
}
_VERSION = re.compile(r"(?<=.)(?:@sha256:\w+|(?:@|==|:)[\w.+-]+)$")


@dataclass(frozen=True)
class Match:
    server: ApprovedServer
    values: dict[str, list[str]]
    version: str
    """As it was pasted."""


def match(servers: Iterable[ApprovedServer], command: Sequence[str], env: Mapping[str, str]) -> Match | None:
    """None if it names no approved package. Raises Invalid if it does, with something that the list does not allow."""
    words = list(command[2:] if program_name(command[0]) == "cmd" and len(command) > 2 else command)
    refusal = None
    for server in servers:
        runners = (program_name(server.runtime), *_RUNNERS.get(server.package.registry_type, ()))
        wanted = _bare(server.package.identifier)
        at = next((at for at, word in enumerate(words) if at and _bare(word) == wanted), 0)
        if at and program_name(words[0]) in runners:
            pairs = pairwise(words[:at])
            inline = dict(word.split("=", 1) for flag, word in pairs if flag in ("-e", "--env") and "=" in word)
            try:
                values = _arguments(server, words[at + 1 :]) | _environment(server, {**env, **inline})
            except Invalid as error:
                refusal = refusal or error
            else:
                version = found[0].lstrip("@=:") if (found := _VERSION.search(words[at])) else ""
                return Match(server, values, version)
    if refusal:
        raise refusal
    return None


def _bare(package: str) -> str:
    return _VERSION.sub("", package).removeprefix("docker.io/").replace("_", "-").lower()


def _arguments(server: ApprovedServer, words: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    flags = {piece.name: piece for piece in server.arguments if piece.name}
    positional = [piece for piece in server.arguments if not piece.name]
    words = [word for word in words if word != "--"]
    while words:
        word = words.pop(0)
        flag, equals, text = word.partition("=")
        if piece := flags.get(flag):
            text = text if equals else "true" if piece.is_a_switch else words.pop(0) if words else ""
            if not _read(piece, text, values):
                raise _not_allowed(server, f"another value for {flag}")
            continue
        while positional and not _read(positional[0], word, values):
            positional.pop(0)
        if not positional:
            raise _not_allowed(server, f"the option {flag[:40]}" if word.startswith("-") else "another argument")
        if not any(it.input.is_repeated for it in positional[0].settings.values()):
            positional.pop(0)
    return values


def _environment(server: ApprovedServer, env: Mapping[str, str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    pieces = {piece.name: piece for piece in server.environment}
    for name, text in env.items():
        if name not in pieces:
            raise _not_allowed(server, f"the variable {name[:40]}")
        # What the operator has fixed stands. A pasted value may be hidden by now, so it cannot be compared.
        if pieces[name].settings and not _read(pieces[name], text, values):
            raise _not_allowed(server, f"another form of {name}")
    return values


def _read(piece: Piece, text: str, values: dict[str, list[str]]) -> bool:
    """Whether the text is of the piece's form. If so, its settings are added to `values`."""
    rest, found = text, []
    parts = VARIABLE.split(piece.template) if piece.settings else [piece.template]
    if not rest.startswith(parts[0]) or (piece.settings and not piece.name and text.startswith("-") and not parts[0]):
        return False
    rest = rest.removeprefix(parts[0])
    for variable, following in zip(parts[1::2], parts[2::2], strict=True):
        value, separator, rest = rest.partition(following) if following else (rest, "", "")
        if separator != following:
            return False
        found += [(piece.settings[variable].key, value)] if variable in piece.settings else []
    if rest:
        return False
    for key, value in found:
        values.setdefault(key, []).append(value)
    return True


def _not_allowed(server: ApprovedServer, what: str) -> Invalid:
    return Invalid(f"It is the approved server {server.title}, but with {what}, which the list does not allow.")
