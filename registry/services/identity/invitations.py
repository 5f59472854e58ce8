"""Sign-in links by email: invitations, and resets of forgotten passwords."""

import logging
import threading
from datetime import timedelta

from django.contrib.auth.models import User
from django.db import connections
from django.db.models import Q

from registry.encryption import token_hash
from registry.models import SignInLink
from registry.models.notices import new_message_id
from registry.outside import receivers
from registry.policy.errors import Refused
from registry.policy.text.jsontext import storable
from registry.services.access import Actor
from registry.services.identity.links import create_sign_in_link, link_for
from registry.services.identity.throttles import take_try

logger = logging.getLogger(__name__)

RESET_LIFETIME = timedelta(hours=1)


def mail_link(user: User, token: str, *, subject: str, note: str) -> str:
    """Why the mail server did not take it; empty if it did."""
    body = f"This link signs you in to Toolweir as {user.username}, once:\n\n{link_for(token)}\n\n{note}\n"
    try:
        receivers.mail(to=user.email, subject=subject, body=body, message_id=new_message_id())
    except receivers.Undelivered as error:
        problem = storable(str(error).replace(token, "…"), 300)
        logger.error("A sign-in link for %s could not be mailed: %s", user.username, problem)
        return problem
    SignInLink.objects.filter(token_hash=token_hash(token)).update(mailed_to=user.email)
    return ""


def request_reset(name: str) -> None:
    """Neither the answer nor its time tells whether there is such a person."""
    threading.Thread(target=_reset, args=(storable(name.strip()),), daemon=True).start()


def _reset(name: str) -> None:
    local = User.objects.filter(is_active=True, socialaccount=None).exclude(email="")
    try:
        for user in local.filter(Q(username__iexact=name) | Q(email__iexact=name)):
            take_try("reset", user.pk, tries=3, minutes=60, refusal="")
            token = create_sign_in_link(actor=Actor.system(), user=user, lifetime=RESET_LIFETIME)
            mail_link(
                user,
                token,
                subject="Reset your Toolweir password",
                note="It works for an hour. If you did not ask for it, ignore it.",
            )
    except Refused:
        logger.warning("A password reset was asked for too often, and was not sent.")
    finally:
        connections.close_all()
