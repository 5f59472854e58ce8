"""Reads the operator's environment for `settings`, and says what is wrong with a value that cannot be used."""

import math
import os
import re
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from registry.policy.text import compression

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_ORIGIN = re.compile(r"([a-z][a-z\d+.-]*)://([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", re.ASCII)


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def items(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str) -> bool:
    value = text(name).lower()
    if value in {"1", "true", "yes", "on"}:
        return True
    if value in {"", "0", "false", "no", "off"}:
        return False
    raise ImproperlyConfigured(f"{name} is {value!r}. Set it to true or false.")


def seconds(name: str, default: float) -> float:
    try:
        value = float(text(name) or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ImproperlyConfigured(f"{name} is {text(name)!r}. Set it to a number of seconds, such as {default:g}.")
    return value


def days(name: str, default: int) -> int | None:
    """None for ever."""
    value = text(name).lower() or str(default)
    if value == "forever":
        return None
    if not (value.isascii() and value.isdecimal() and len(value) <= 5 and int(value)):
        raise ImproperlyConfigured(f"{name} is {value!r}. Set it to a number of days from 1 to 99999, or to forever.")
    return int(value)


def public_url() -> str:
    url = text("TOOLWEIR_PUBLIC_URL").rstrip("/")
    parts = urlsplit(url)
    is_plain = re.fullmatch(r"(/[\w~-][\w.~-]*)*", parts.path, re.ASCII) and not re.search("[?#]", url)
    if url and (parts.scheme not in {"http", "https"} or not parts.hostname or not is_plain):
        raise ImproperlyConfigured(
            f"TOOLWEIR_PUBLIC_URL is {url!r}. Give a scheme, a host and at most a plain path, such as "
            "https://tools.example.com or https://example.com/toolweir."
        )
    return url


def origins(name: str) -> list[str]:
    """As browsers write them: in lower case, with no last slash and no default port."""
    found = []
    for item in items(name):
        if not (match := _ORIGIN.fullmatch(item.lower())):
            raise ImproperlyConfigured(
                f"{name} holds {item!r}. Give origins with no path or wildcard, such as https://app.example.com."
            )
        scheme, host, port = match.groups("")
        found.append(f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}")
    return found


def data_dir() -> Path:
    path = Path(text("TOOLWEIR_DATA_DIR") or user_data_path("toolweir")).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"The data folder {path} cannot be created ({error.strerror}). Set TOOLWEIR_DATA_DIR to a writable folder."
        ) from error
    return path


def stored_key(path: Path, generate: Callable[[], str] = lambda: secrets.token_urlsafe(48)) -> str:
    """The key kept in `path`, made on first use. A hard link publishes it whole, so racing processes agree."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(generate())
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_text().strip()
    return path.read_text().strip()


def database(folder: Path) -> dict[str, Any]:
    url = text("DATABASE_URL")
    try:
        config: dict[str, Any] = (
            dict(dj_database_url.parse(url))
            if url
            else {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder / "toolweir.sqlite3")}
        )
    except ValueError:
        config = {"ENGINE": ""}
    if config["ENGINE"].endswith("sqlite3"):
        config["OPTIONS"] = {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "factory": compression.Connection,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        }
    elif config["ENGINE"].endswith("postgresql"):
        config["ENGINE"] = "console.postgresql"
        config["OPTIONS"] = {"connect_timeout": 5, **config.get("OPTIONS", {})}
    else:
        raise ImproperlyConfigured("DATABASE_URL cannot be used. Write it as postgres://user:password@host/database.")
    return config
