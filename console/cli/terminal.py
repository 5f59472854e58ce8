"""What commands print. Text may come from an upstream, so none of it can steer the terminal."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

# Control characters other than tab and line feed, overrides of writing direction, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(printable(message))
        self.exit_code = exit_code  # type: ignore[misc]


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    """For the person, not for a program that reads standard output."""
    click.echo(printable(text), err=True)


def warn(text: str) -> None:
    note("Warning: " + text.strip().replace("\n", "\n  "))


def is_attended() -> bool:
    """A person is there to be asked."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def say_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=lambda time: time.isoformat()))


def say_rows(rows: Sequence[Mapping[str, Any]], *, as_json: bool = False, empty: str) -> None:
    """A table headed by the rows' keys, or the rows as JSON."""
    if as_json:
        say_json(rows)
    elif not rows:
        note(empty)
    else:
        lines = [[name.upper() for name in rows[0]], *([_cell(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if hasattr(value, "strftime"):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    text = ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return " ".join(printable(text).split()) or "-"
