"""What is kept of the console's forms. Each is found and opened by a `secret`, which is never stored."""

import base64
import json
import time
import zlib
from dataclasses import dataclass
from datetime import timedelta

from cryptography.fernet import Fernet
from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from registry.models import Submission
from registry.policy.text.jsontext import Json

REMEMBERED = timedelta(days=30)
"""Longer than a sign-in lasts, so longer than a browser can send a form again unasked."""
PATIENCE = timedelta(minutes=2)
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Earlier:
    is_settled: bool
    """False if it still runs, or was cut short."""
    content: Json | None


def claim(secret: str) -> Earlier | None:
    """None for the one caller, in any process, who is to carry the form out. Others wait here for its answer."""
    while True:
        try:
            with transaction.atomic():
                Submission.objects.create(key=_key(secret))
        except IntegrityError:
            if earlier := await_answer(secret):
                return earlier
        else:
            return None


def await_answer(secret: str) -> Earlier | None:
    """None if the form was never sent, or was refused."""
    while row := Submission.objects.filter(key=_key(secret)).first():
        now = timezone.now()
        if row.is_settled or now > row.at + PATIENCE:
            is_kept = row.lapses_at is not None and now < row.lapses_at
            content = json.loads(zlib.decompress(_cipher(secret).decrypt(row.content))) if is_kept else None
            return Earlier(row.is_settled, content)
        time.sleep(_POLL_SECONDS)
    return None


def settle(secret: str, content: Json, *, kept_for: timedelta) -> None:
    text = _cipher(secret).encrypt(zlib.compress(json.dumps(content).encode(), 1)).decode()
    values = {"content": text, "lapses_at": timezone.now() + kept_for, "is_settled": True}
    Submission.objects.update_or_create(key=_key(secret), defaults=values)


def release(secret: str) -> None:
    """For a form that changed nothing, and so may be sent again."""
    Submission.objects.filter(key=_key(secret)).delete()


def abandon(secret: str) -> None:
    """For a form that failed part of the way. Nobody need wait for its answer."""
    Submission.objects.filter(key=_key(secret)).update(at=timezone.now() - PATIENCE)


def prune_submissions() -> None:
    now = timezone.now()
    Submission.objects.filter(at__lt=now - REMEMBERED).delete()
    Submission.objects.filter(lapses_at__lt=now).update(content="", lapses_at=None)


def _key(secret: str) -> str:
    return salted_hmac("submission.key", secret, algorithm="sha256").hexdigest()


def _cipher(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("submission.content", secret, algorithm="sha256").digest()))
