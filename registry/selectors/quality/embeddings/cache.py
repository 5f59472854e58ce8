"""Vectors by model and text, in one file that processes share. Losing it costs only time, so its faults are logged."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

logger = logging.getLogger(__name__)

MOST_BYTES = 256 * 2**20
_DAY = 86_400
_TABLES = """
CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, used REAL NOT NULL, vector BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS by_use ON vectors (used);
"""


def cache_file() -> Path:
    return user_cache_path("toolweir") / "embeddings.sqlite3"


def _key(model: str, text: str) -> bytes:
    return hashlib.sha256(f"{model}\0{text}".encode(errors="surrogatepass")).digest()


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    cache_file().parent.mkdir(parents=True, exist_ok=True)
    cache_file().touch(0o600)
    with closing(sqlite3.connect(cache_file(), timeout=5)) as database:
        database.executescript(_TABLES)
        with database:
            yield database


def _survive(error: Exception) -> None:
    logger.warning("The cache of embeddings in %s cannot be used. %s", cache_file(), error)
    if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        with suppress(OSError):
            cache_file().unlink()


def cached(model: str, texts: Iterable[str]) -> dict[str, bytes]:
    found, stale, now = {}, [], time.time()
    try:
        with _opened() as database:
            for text in texts:
                key = _key(model, text)
                for used, vector in database.execute("SELECT used, vector FROM vectors WHERE key = ?", [key]):
                    found[text] = vector
                    stale += [(now, key)] if used < now - _DAY else []
            database.executemany("UPDATE vectors SET used = ? WHERE key = ?", stale)
    except (sqlite3.Error, OSError) as error:
        _survive(error)
    return found


def keep(model: str, vectors: Mapping[str, bytes]) -> None:
    """Past the bound, those that have gone unused for longest make room."""
    rows = [(_key(model, text), time.time(), vector) for text, vector in vectors.items()]
    try:
        with _opened() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            oldest = "DELETE FROM vectors WHERE key IN (SELECT key FROM vectors ORDER BY used LIMIT 32)"
            while _bytes_in(database) > MOST_BYTES and database.execute(oldest).rowcount:
                pass
    except (sqlite3.Error, OSError) as error:
        _survive(error)


def _bytes_in(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {it}").fetchone()[0] for it in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
