"""Sign-in links by email: invitations, and resets of forgotten passwords."""

import logging
import threading
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.db import connections
from django.db.models import Q

from registry.policy.errors import Refused
from registry.policy.text.jsontext import storable
from registry.services.access import Actor
from registry.services.identity.accounts import create_sign_in_link
from registry.services.identity.throttles import take_try

logger = logging.getLogger(__name__)

RESET_LIFETIME = timedelta(hours=1)


def link_for(token: str) -> str:
    return f"{settings.PUBLIC_URL}/invitation/{token}/"


def mail_link(user: User, link: str, *, subject: str, note: str) -> bool:
    """Whether it was sent."""
    if not (settings.SENDS_EMAIL and user.email):
        return False
    try:
        send_mail(
            subject,
            f"This link signs you in to Toolweir as {user.username}, once:\n\n{link}\n\n{note}\n",
            None,
            [user.email],
        )
    except OSError as error:
        logger.error("A sign-in link for %s could not be mailed: %s", user.username, type(error).__name__)
        return False
    return True


def request_reset(name: str) -> None:
    """Neither the answer nor its time tells whether there is such a person."""
    threading.Thread(target=_reset, args=(storable(name.strip()),), daemon=True).start()


def _reset(name: str) -> None:
    local = User.objects.filter(is_active=True, socialaccount=None).exclude(email="")
    try:
        for user in local.filter(Q(username__iexact=name) | Q(email__iexact=name)):
            take_try("reset", user.pk, tries=3, minutes=60, refusal="")
            link = link_for(create_sign_in_link(actor=Actor.system(), user=user, lifetime=RESET_LIFETIME))
            mail_link(
                user,
                link,
                subject="Reset your Toolweir password",
                note="It works for an hour. If you did not ask for it, ignore it.",
            )
    except Refused:
        logger.warning("A password reset was asked for too often, and was not sent.")
    finally:
        connections.close_all()
