"""Rows as the lines of a file, in either of the formats that logs are exported in."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence

from registry.policy.errors import Invalid
from registry.policy.text.jsontext import Json, dumps
from registry.policy.text.spreadsheets import CONTENT_TYPE, CUT, csv_lines

FORMATS = {"jsonl": "application/jsonl; charset=utf-8", "csv": CONTENT_TYPE}


def export_lines(
    file_format: str, columns: Sequence[str], rows: Iterable[Json], *, json_columns: Collection[str]
) -> Iterator[str]:
    """`json_columns` hold JSON text. JSON Lines has every value whole, and CSV says which cells it cut."""
    if file_format not in FORMATS:
        raise Invalid(fields={"as": f"Give one of {', '.join(FORMATS)}."})
    if file_format == "csv":
        return csv_lines([*columns, CUT], rows)
    parsed = (row | {name: json.loads(row[name] or "null") for name in json_columns} for row in rows)
    return (f"{dumps(row)}\n" for row in parsed)
