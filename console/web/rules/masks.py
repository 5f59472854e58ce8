"""The rule editor's card for what is kept from the model."""

from pydantic import TypeAdapter, ValidationError

from console.web.forms import fields, widgets
from console.web.forms.entry_form import Group, Layout
from console.web.forms.fields import EntryField
from registry.policy.masks.patterns import OwnPattern, PatternName

_KINDS = {
    "secret": "Secrets",
    "email": "Emails",
    "phone": "Phone numbers",
    "card": "Payment cards",
    "iban": "IBANs",
    "us_ssn": "US SSNs",
    "ip": "IP addresses",
}
_A_PATTERN = TypeAdapter(tuple[PatternName, OwnPattern])


def masks_card(saved_patterns: dict[str, str]) -> Group:
    kinds = [fields.choice(("mask", kind), label, {None: "Show", "on": "Mask"}) for kind, label in _KINDS.items()]
    drop = fields.lines("drop", "Drop the fields", code=True, help="One on each line, such as salary or *_token.")
    patterns = EntryField(
        ("patterns",),
        "Also mask",
        widgets.Area({"rows": 1, "class": "mono", "spellcheck": "false"}),
        lambda stored: "\n".join(f"{name}: {pattern}" for name, pattern in (stored or {}).items()),
        lambda text: _read_patterns(text, saved_patterns),
        r"A name and a regular expression on each line, such as staff-id: EMP-\d{6}",
    )
    outgoing = fields.choice("refuse_secrets", "Secrets in arguments", {None: "Pass", True: "Do not pass"})
    layout = Layout(
        "mask",
        lambda stored: dict.fromkeys(stored or (), "on"),
        lambda view: [kind for kind in _KINDS if view.get(kind)] or None,
    )
    rows = [kinds[:3], kinds[3:6], [*kinds[6:], outgoing], [drop, patterns]]
    return Group("Masks", rows, "Applied before the model, a script or the log sees a result.", layout=layout)


def _read_patterns(text: str, saved: dict[str, str]) -> dict[str, str] | None:
    patterns: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        name, colon, pattern = (part.strip() for part in line.partition(":"))
        if not colon or name in patterns:
            raise ValueError(f"Line {number}: write a name that no other line has, a colon, and then the pattern.")
        try:
            _A_PATTERN.validate_python((name, pattern))
        except ValidationError as error:
            raise ValueError(f"Line {number}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
        patterns[name] = saved[name] if saved.get(name, "").strip() == pattern else pattern
    return patterns or None
