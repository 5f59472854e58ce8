"""One-time codes from an authenticator app (TOTP), for local accounts."""

import hmac
import secrets
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib.auth.models import User
from django.db import transaction

from registry.encryption import decrypt, encrypt
from registry.models import SecondFactor
from registry.policy.errors import Invalid, Refused
from registry.services.access import Ability, Actor
from registry.services.audit import record
from registry.services.identity.throttles import forget_tries, take_try

_STEP_SECONDS = 30
_WRONG = "This code is wrong, or was used already. Type the one that the app shows now."


def new_secret() -> str:
    return secrets.token_hex(20)


def generator(secret: str) -> TOTP:
    return TOTP(bytes.fromhex(secret), 6, SHA1(), _STEP_SECONDS)


def has_second_factor(user: User) -> bool:
    return SecondFactor.objects.filter(user=user).exists()


def _step_of(secret: str, code: str) -> int | None:
    """The steps before and after count too, for clocks that differ."""
    now, typed = int(time.time() / _STEP_SECONDS), "".join(code.split()).encode(errors="replace")
    steps = (now - 1, now, now + 1)
    return next(
        (it for it in steps if hmac.compare_digest(generator(secret).generate(it * _STEP_SECONDS), typed)), None
    )


@transaction.atomic
def enable_second_factor(*, actor: Actor, secret: str, code: str) -> None:
    assert actor.user is not None
    if has_second_factor(actor.user):
        raise Refused("You already have a second factor. Turn it off first.")
    if (step := _step_of(secret, code)) is None:
        raise Invalid(fields={"code": _WRONG})
    SecondFactor.objects.create(user=actor.user, sealed=encrypt({"secret": secret}), last_step=step)
    record(actor, "user.second_factor_enabled", actor.name)


def check_code(user: User, code: str) -> None:
    """Not to be called in a transaction that a refusal rolls back: the try must count."""
    take_try("code", user.pk, tries=5, minutes=5, refusal="Too many wrong codes.")
    own = SecondFactor.objects.filter(user=user)
    if (sealed := own.values_list("sealed", flat=True).first()) is None:
        raise Refused("You have no second factor now, so no code is needed.")
    if not (secret := decrypt(sealed).get("secret")):
        raise Refused("Your second factor cannot be read. Ask an admin to reset it.")
    step = _step_of(secret, code)
    if step is None or not own.filter(last_step__lt=step).update(last_step=step):
        raise Invalid(fields={"code": _WRONG})
    forget_tries("code", user.pk)


def disable_second_factor(*, actor: Actor, user: User, code: str | None = None) -> None:
    """One's own takes a code. An admin resets anyone else's without."""
    if actor.user == user:
        check_code(user, code or "")
    else:
        actor.require(Ability.ADMINISTER)
    with transaction.atomic():
        if SecondFactor.objects.filter(user=user).delete()[0]:
            record(actor, "user.second_factor_removed", user.username)
