"""Compressed text in SQLite, which has no compression of its own."""

import sqlite3
from typing import Any

import zstandard

UNPACKED = "unpacked"
"""The SQL function that gives the text of a compressed value."""


def compressed(text: str) -> bytes:
    return zstandard.compress(text.encode(), 1)


def decompressed(data: bytes) -> str:
    return zstandard.decompress(data).decode()


class Connection(sqlite3.Connection):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.create_function(UNPACKED, 1, decompressed, deterministic=True)
