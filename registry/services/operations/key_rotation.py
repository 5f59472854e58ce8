"""Changing the key that encrypts stored secrets, while the server runs."""

import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.fernet import InvalidToken
from django.apps import apps
from django.conf import settings
from django.db.models import Model

from registry.encryption import cipher_of, encryption_keys
from registry.services.access import Actor
from registry.services.audit import record

SETTLE_SECONDS = 2
"""For a transaction that encrypted with the old key just before the change, and has yet to commit."""


@dataclass(frozen=True)
class Rotation:
    rewritten: int
    unreadable: int
    made_a_key: bool


def sealed_columns() -> Iterator[tuple[type[Model], str]]:
    """By their names, so that a new one is never left behind."""
    for model in apps.get_app_config("registry").get_models():
        yield from ((model, it.name) for it in model._meta.fields if it.name.startswith(("sealed", "ciphertext")))


def rotate_encryption_key(*, actor: Actor, forget_old: bool = False) -> Rotation:
    """A key file gets a new first key, which every process reads at once. The environment's keys stay."""
    path: Path | None = settings.ENCRYPTION_KEY_FILE
    if path:
        _write(path, [secrets.token_urlsafe(48), *encryption_keys()])
        time.sleep(SETTLE_SECONDS)
    keys, rewritten = encryption_keys(), 0
    while (counts := _rewrite(keys))[0]:
        rewritten += counts[0]
    if path and encryption_keys() == keys:
        _write(path, list(keys[: 1 if forget_old else 2]))
    record(actor, "encryption.rotated", "", values=rewritten)
    return Rotation(rewritten, counts[1], made_a_key=path is not None)


def adopt_keys(keys: list[str]) -> None:
    """Lets this installation read what another encrypted. Keys in the environment are the operator's to set."""
    if path := settings.ENCRYPTION_KEY_FILE:
        _write(path, list(dict.fromkeys([*keys, *encryption_keys()])))


def count_unreadable() -> int:
    keys = encryption_keys()
    values = (it._default_manager.exclude(**{name: ""}).values_list(name, flat=True) for it, name in sealed_columns())
    return sum(not _opens(keys, text) for column in values for text in column.iterator())


def _write(path: Path, keys: list[str]) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write("\n".join(keys))
        draft.flush()
        os.fsync(draft.fileno())
    if hasattr(os, "chown") and os.geteuid() == 0:  # The server may run as another user.
        os.chown(draft.name, path.stat().st_uid, path.stat().st_gid)
    Path(draft.name).replace(path)


def _rewrite(keys: tuple[str, ...]) -> tuple[int, int]:
    """How many values were under an older key, and how many no key opens. A value that changed meanwhile is left."""
    outdated = unreadable = 0
    for model, column in sealed_columns():
        rows: Any = model._default_manager.exclude(**{column: ""})
        for pk in list(rows.values_list("pk", flat=True)):
            text = rows.filter(pk=pk).values_list(column, flat=True).first()
            if text is None or _opens(keys[:1], text):
                continue
            if _opens(keys, text):
                rows.filter(pk=pk, **{column: text}).update(**{column: cipher_of(*keys).rotate(text).decode()})
                outdated += 1
            else:
                unreadable += 1
    return outdated, unreadable


def _opens(keys: tuple[str, ...], text: str) -> bool:
    try:
        cipher_of(*keys).decrypt(text)
    except InvalidToken:
        return False
    return True
