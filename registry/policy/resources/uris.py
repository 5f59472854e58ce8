"""Resource URIs: how we serve them, and how they are matched when a server may read one URI in several ways."""

import re
import unicodedata
from urllib.parse import unquote

SCHEME = "toolweir://"
VIEWS = "ui://toolweir/"
"""A client takes a resource for an app's view only if its URI begins with `ui://`."""
MAX_URI_LENGTH = 4096
_MAX_DECODINGS = 4
_UNREADABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_DOT_SEGMENT = re.compile(r"(?:^|[/:=])\s*\.\.?\s*(?:$|[/?#;&])")
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")


def served_uri(upstream: str, uri: str, *, as_is: bool) -> str:
    """A URI that looks like one of ours is always wrapped, so that no upstream can speak for another."""
    if as_is and not uri.lower().startswith((SCHEME, VIEWS)):
        return uri
    return f"{VIEWS}{upstream}/{uri.removeprefix('ui://')}" if uri.startswith("ui://") else f"{SCHEME}{upstream}/{uri}"


def unwrapped(served: str) -> tuple[str | None, str]:
    """The upstream that it names, if any, and the upstream's own URI."""
    if served.startswith(VIEWS):
        upstream, _, rest = served.removeprefix(VIEWS).partition("/")
        return upstream, f"ui://{rest}"
    if not served.startswith(SCHEME):
        return None, served
    upstream, _, uri = served.removeprefix(SCHEME).partition("/")
    return upstream, uri


def is_plain(uri: str) -> bool:
    """False for one that could climb out of the folder that a pattern names, however that is spelled."""
    if not uri or len(uri) > MAX_URI_LENGTH or uri != uri.strip():
        return False
    text = _decoded(uri)
    return not (_UNREADABLE.search(text) or _DOT_SEGMENT.search(text) or unquote(text) != text)


def without_suffix(uri: str) -> str:
    """Without its query and fragment, which many servers ignore."""
    return re.split(r"[?#]", uri, maxsplit=1)[0]


def loosely(text: str) -> str:
    """One spelling for all that a lenient server takes as the same. Denials are matched in this form."""
    return re.sub(r"/+", "/", _decoded(text).casefold().replace("file://localhost/", "file:///"))


def readings(uri: str) -> set[str]:
    forms = {loosely(uri), loosely(without_suffix(uri)), without_suffix(loosely(uri))}
    bare = {form.rstrip("/. ") for form in forms}
    return forms | bare | {f"{form}/" for form in bare}


def filled(template: str, values: dict[str, str]) -> str:
    """The URI that a template stands for, near enough to match patterns. A variable with no value stays as it is."""

    def fill(expression: re.Match[str]) -> str:
        operator, name = expression[1], expression[2]
        if operator in ("?", "&", "#"):
            return ""
        lead = operator if operator in ("/", ".") else ""
        return lead + values.get(name.rstrip("*"), f"{{{name}}}")

    return _EXPRESSION.sub(fill, template)


def _decoded(text: str) -> str:
    for _ in range(_MAX_DECODINGS):
        text = unicodedata.normalize("NFKC", unquote(text))
    return text.replace("\\", "/")
