"""Limits on tries that strangers can make, counted across processes."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from registry.models import Throttle
from registry.policy.errors import Refused
from registry.policy.text.jsontext import digest


def take_try(*subject: object, tries: int, minutes: int, refusal: str) -> None:
    now, key = timezone.now(), digest(subject)
    Throttle.objects.filter(resets_at__lte=now).delete()
    Throttle.objects.get_or_create(key=key, defaults={"resets_at": now + timedelta(minutes=minutes)})
    if not Throttle.objects.filter(key=key, count__lt=tries).update(count=F("count") + 1):
        raise Refused(f"{refusal} Wait {minutes} minutes, then try again.")


def forget_tries(*subject: object) -> None:
    Throttle.objects.filter(key=digest(subject)).delete()
