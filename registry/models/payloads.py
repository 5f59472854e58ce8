"""A column of text that is compressed when it is long, and that every query of the ORM sees as text.

PostgreSQL does that by itself. In SQLite, a long text is stored as a zstd frame, in a BLOB.
"""

from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.expressions import Col

from registry.policy.text.compression import UNPACKED, compressed

SHORTEST_PACKED = 2000
"""As on PostgreSQL. A shorter text saves less than it takes to compress."""


def packed(text: str) -> str | bytes:
    """What plain SQL stores in a `PayloadField`. Its time grows with the text, so keep it off the writer's thread."""
    if len(text) < SHORTEST_PACKED or "sqlite" not in str(settings.DATABASES["default"]["ENGINE"]):
        return text
    data = compressed(text)
    return data if len(data) < len(text) else text


class _Unpacked(Col):
    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        column, values = self.as_sql(compiler, connection)
        return f"CASE typeof({column}) WHEN 'blob' THEN {UNPACKED}({column}) ELSE {column} END", values


class PayloadField(models.TextField[str, str]):
    def get_col(self, alias: str, output_field: Any = None) -> Col:
        return _Unpacked(alias, self, output_field)

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        value = super().get_db_prep_save(value, connection)
        return packed(value) if isinstance(value, str) else value
