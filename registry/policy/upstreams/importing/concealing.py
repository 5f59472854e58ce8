"""Decides what in a server's settings may be secret, and puts `${NAME}` in its place. In doubt, it is a secret."""

import re
from collections.abc import Iterator, Sequence

from registry.policy.text.redaction import REDACTED, redact, redact_text
from registry.policy.upstreams.variables import REFERENCE

_SECRET_NAME = re.compile(r"(?:^|[^a-z])(?:key|auth|pat|pass|pw|sig|signature|dsn|creds?|session)$")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot) +")
# A password may hold a slash, but an @ after a host and port belongs to the path.
_LOGIN = r"[^:/?#@\[]*+:(?!(?:\d*|\$\{\w+\})/)[^?#@]*+(?:@[^/?#]*)?|[^/?#]*"
_URL = re.compile(rf"(?is)([a-z][\w+.:-]*://)(?:({_LOGIN})@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(#.*)?")
_PATH = re.compile(r"[~.]{0,2}[/\\]|[A-Za-z]:[/\\]|\$\{\w+\}[/\\]")
_NAMED_WORD = re.compile(r"(?s)(-{0,2}[\w.-]+)(=|: ?(?!//))(.+)")
_RANDOM = re.compile(r"(?i)(?<![a-z0-9])(?:(?=[a-z]*+\d)(?=\d*+[a-z])[a-z0-9]{12}|[a-z0-9]{24})")
_PLAIN_PIECE = re.compile(r"[^\W\d_]{0,20}|\d{1,6}|\w{1,4}")


def variable_name(label: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", label))
    return re.sub(r"^(?=\d|$)", "_", "_".join(words).upper())


class Secrets:
    """The values taken out of one file, by the variable that stands for each."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.reserved = {"PATH", "HOME"}
        """Names that the file itself reads from the environment."""

    def named(self, name: str, text: str, labels: Sequence[str]) -> str:
        """The value of a variable, a header or a query parameter. `labels` are names for it, best first."""
        if _URL.fullmatch(text) and not is_secret_name(name):
            return self.url(text, labels[-1])
        if not (is_secret_name(name) or _may_be_secret(text)):
            return text
        scheme = found[0] if (found := _SCHEME.match(text)) else ""
        return scheme + self._hide(text.removeprefix(scheme), labels)

    def url(self, text: str, label: str) -> str:
        found = _URL.fullmatch(text)
        if not found:
            return self._hide(text, [f"{label}_url"]) if _looks_secret(text) else text
        scheme, login, host, path, query, fragment = found.groups()
        if login:
            user, colon, password = login.partition(":")
            kept, secret = (user + colon, password) if colon and not _looks_secret(user) else ("", login)
            scheme += f"{kept}{self._hide(secret, [f'{label}_password'])}@"
        rest = "/".join(self._if_secret(part, f"{label}_key") for part in (host + path).split("/"))
        if query is not None:
            rest += "?" + "&".join(self._parameter(pair, label) for pair in query.split("&"))
        return scheme + rest + self._if_secret(fragment or "", f"{label}_fragment")

    def command(self, words: Sequence[str], label: str) -> Iterator[str]:
        for flag, word in zip(["", *words], words, strict=False):
            named = _NAMED_WORD.fullmatch(word)
            if _takes_a_secret(flag) and not (word.startswith("--") or _PATH.match(word)):
                yield self.named(flag, word, [f"{label}_{flag}"])
            elif _URL.fullmatch(word):
                yield self.url(word, label)
            elif named and (named[2] == "=" or flag in {"--header", "-H"}):
                yield named[1] + named[2] + self.named(named[1], named[3], [f"{label}_{named[1]}"])
            else:
                yield self._if_secret(word, f"{label}_{flag if flag.startswith('--') else 'secret'}")

    def _parameter(self, pair: str, label: str) -> str:
        name, equals, value = pair.partition("=")
        if not equals:
            return self._if_secret(pair, f"{label}_query")
        return name + equals + self.named(name, value, [f"{label}_{name}"])

    def _if_secret(self, text: str, label: str) -> str:
        return self._hide(text, [label]) if _looks_secret(text) else text

    def _hide(self, text: str, labels: Sequence[str]) -> str:
        """References that are already there stay, and what lies between them is hidden piece by piece."""
        pieces = re.split(r"(\$\{\w+\})", text)
        for at, piece in enumerate(pieces):
            if at % 2 == 0 and (re.search(r"\w", piece) if len(pieces) > 1 else piece):
                pieces[at] = f"${{{self._variable(piece, labels)}}}"
        return "".join(pieces)

    def _variable(self, value: str, labels: Sequence[str]) -> str:
        names = [variable_name(label) for label in labels]
        name, number = names.pop(0), 1
        while name in self.reserved or self.values.setdefault(name, value) != value:
            name = names.pop(0) if names else f"{variable_name(labels[-1])}_{(number := number + 1)}"
        return name


def is_secret_name(name: str) -> bool:
    words = variable_name(name).lower()
    return bool(_SECRET_NAME.search(words) or re.search("webhook|secret|password", words)) or (
        redact({words: "a value"})[words] == REDACTED
    )


def _takes_a_secret(flag: str) -> bool:
    return flag.startswith("-") and "=" not in flag and not flag.startswith("--no-") and is_secret_name(flag)


def _looks_secret(text: str) -> bool:
    """By a known shape, or by being random. A path or an image's digest may be random and is no secret."""
    literal = REFERENCE.sub("", text)
    is_random = _RANDOM.search(literal) and not (_PATH.match(text) or "@sha256:" in text)
    return bool(is_random) or redact_text(literal) != literal


def _may_be_secret(text: str) -> bool:
    """Anything but a path, or a few plain words and small numbers."""
    if _looks_secret(text) or _PATH.match(text):
        return _looks_secret(text)
    literal = REFERENCE.sub("", text)
    is_plain = all(map(_PLAIN_PIECE.fullmatch, re.split(r"[\s,./:;=@*_+-]", literal)))
    return not is_plain or bool(re.search(r"(?i)secret|token|password|^bearer \S", literal))
