"""The hidden field that tells one showing of a form from the next, and says whom it was shown to.

`{% csrf_token %}` adds it, so no form can lack it. A post without one, as from a script, counts each time.
"""

import hashlib
import json
import secrets
from urllib.parse import urlsplit

from django.core import signing
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from registry.services.identity.submissions import REMEMBERED

FIELD = "submission"
CSRF_FIELD = "csrfmiddlewaretoken"


def _signer() -> signing.TimestampSigner:
    return signing.TimestampSigner(salt="submission")


def new_ticket(request: HttpRequest | None) -> str:
    user = getattr(request, "user", None)
    return _signer().sign(f"{getattr(user, 'pk', None) or 0}.{secrets.token_urlsafe(16)}")


def shown_to(request: HttpRequest) -> int | None:
    """The id of the person who was shown the posted form, if that can be proven."""
    try:
        return int(_signer().unsign(request.POST.get(FIELD, ""), REMEMBERED).partition(".")[0]) or None
    except signing.BadSignature:
        return None


def fingerprint(request: HttpRequest) -> str:
    """The same for a form that the same person sends again unchanged, even after signing in anew."""
    fields = sorted(item for item in request.POST.lists() if item[0] != CSRF_FIELD)
    sender = request.user.pk or shown_to(request)
    digest = hashlib.sha256(json.dumps([sender, request.get_full_path(), fields]).encode())
    for _, uploads in sorted(request.FILES.lists()):
        for upload in uploads:
            for chunk in upload.chunks():
                digest.update(chunk)
            upload.seek(0)
    return digest.hexdigest()


def sent_from(request: HttpRequest) -> str:
    """The address of the page that held the posted form. Never one of another site."""
    for url in (request.headers.get("Referer"), request.POST.get("next")):
        if url and url_has_allowed_host_and_scheme(url, {request.get_host()}):
            local = urlsplit(url)._replace(scheme="", netloc="").geturl()
            if local.startswith("/") and url_has_allowed_host_and_scheme(local, None):
                return local
    return reverse("overview")
