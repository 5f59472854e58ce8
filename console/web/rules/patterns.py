"""Ready patterns for a new rule. Each fills in some of the form's controls, and leaves the rest to the editor."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Pattern:
    title: str
    about: str
    controls: Mapping[str, str]
    """Text by the control's name."""
    hint: str = ""
    """An example of what is left to type in the first condition."""


def _condition(test: str, arguments: str = "") -> dict[str, str]:
    return {"require-test_1": test, "require-argument_1": arguments}


PATTERNS = {
    "folder": Pattern(
        "Keep to a folder",
        "Every path must lie within it.",
        _condition("", "path, paths, source, destination"),
        "/srv/team-a",
    ),
    "list": Pattern(
        "Only these values", "Named repositories, projects or channels.", _condition("one_of"), "website, mobile-app"
    ),
    "sql": Pattern(
        "Read-only SQL",
        "Only SELECT, and only on chosen tables.",
        _condition("sql", "sql") | {"require-dialect_1": "postgres"},
        "orders, report_*",
    ),
    "hosts": Pattern(
        "Only these hosts", "URLs must point at them.", _condition("hosts", "url"), "example.com, *.example.com"
    ),
    "recipients": Pattern(
        "Only these recipients",
        "Mail to anyone else waits for approval.",
        _condition("matches", "to, cc, bcc") | {"action": "confirm"},
        "*@example.com",
    ),
    "limit": Pattern(
        "Cap a number",
        "Larger amounts wait for approval.",
        _condition("at_most", "amount") | {"action": "confirm"},
        "1000",
    ),
    "caller": Pattern("Only their own", "An argument must be the caller.", _condition("is_caller:identity", "user")),
    "fixed": Pattern("Fix a value for a team", "Two teams share one tool.", {"set-name_1": "owner"}),
    "secrets": Pattern(
        "Mask secrets", "Keys and passwords never reach the model.", {"tools": "*", "mask-secret": "on"}
    ),
    "personal": Pattern(
        "Mask personal data",
        "Emails, phones, cards and the like.",
        {f"mask-{kind}": "on" for kind in ("email", "phone", "card", "iban", "us_ssn", "ip")},
    ),
    "outgoing": Pattern("Send no secrets", "Refuse calls whose arguments hold one.", {"refuse_secrets": "true"}),
    "sequence": Pattern(
        "No sending after reading",
        "Once an agent has read both untrusted and private data, sends wait for approval.",
        {"after": "web/fetch\nfiles:read", "action": "confirm"},
    ),
    "cel": Pattern(
        "Anything else", "A condition in CEL.", _condition("cel"), 'args.branch != "main" || caller.role == "lead"'
    ),
}
