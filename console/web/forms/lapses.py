"""A form that is sent after its sender's sign-in has lapsed is kept, files included, until they have signed in again.

It is then shown to that person alone, and carried out only when they send it anew.
"""

import base64
import re
import secrets
from datetime import timedelta

from django.contrib import messages
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import HttpRequest, QueryDict
from django.urls import reverse
from django.utils.datastructures import MultiValueDict

from console.web.forms.tickets import CSRF_FIELD, FIELD, fingerprint, sent_from, shown_to
from registry.policy.errors import Refused
from registry.policy.text.jsontext import Json
from registry.services.identity import submissions
from registry.services.identity.throttles import take_try

RESUME_FIELD = "resume_submission"
KEPT = timedelta(days=1)
_MOST_IN_AN_HOUR = 30
_MACHINERY = re.compile(rf"(.*-)?({FIELD}|base|shown|tab|next|reviewed|fingerprint)")
_SECRET = re.compile(r"password|secret|token$|^(current|again|code|credential)$|^value:")


def keep(request: HttpRequest) -> str:
    """Gives the address at which the sender goes on, once signed in."""
    sender, page = shown_to(request), sent_from(request)
    fields = {name: texts for name, texts in request.POST.lists() if name != CSRF_FIELD}
    if token := request.POST.get(RESUME_FIELD):
        return reverse("resume", args=[token]) if token.isalnum() else page
    if sender is None or not (readable(fields) or request.FILES or any(map(_SECRET.search, fields))):
        messages.warning(request, "Your sign-in had lapsed, so nothing was done. Once signed in, do it again.")
        return page
    try:
        take_try("kept forms", sender, tries=_MOST_IN_AN_HOUR, minutes=60, refusal="")
    except Refused:
        messages.warning(request, "Your sign-in had lapsed, and the form could not be kept. Go back to copy its text.")
        return page
    files = [
        [name, upload.name, upload.content_type, base64.b64encode(upload.read()).decode()]
        for name, uploads in request.FILES.lists()
        for upload in uploads
    ]
    form = {"sender": sender, "address": request.get_full_path(), "page": page, "fields": fields, "files": files}
    token = secrets.token_hex(24)
    submissions.settle(f"kept:{token}", form | {"fingerprint": _as_sent_by(sender, request)}, kept_for=KEPT)
    messages.info(request, "Your sign-in had lapsed, so nothing was done yet. What you typed is kept.")
    return reverse("resume", args=[token])


def _as_sent_by(sender: int, request: HttpRequest) -> str:
    return fingerprint(request) if request.user.pk in {None, sender} else ""


def kept_form(request: HttpRequest, token: str) -> Json:
    found = submissions.await_answer(f"kept:{token}")
    if not (found and found.content):
        raise Refused("This form is no longer kept: that lasts a day. Nothing was done. Fill it in again.")
    if found.content["sender"] != request.user.pk:
        raise Refused("Someone else filled in this form, so it is kept for them. Nothing was done.")
    return found.content


def readable(fields: dict[str, list[str]]) -> list[tuple[str, str]]:
    """What a person would know the form by. Secrets are sent with it, but never shown."""
    return [
        (re.sub(r"[-_]+", " ", name).capitalize(), text)
        for name, texts in fields.items()
        if not (_MACHINERY.fullmatch(name) or _SECRET.search(name)) and (text := ", ".join(filter(None, texts)))
    ]


def restore(request: HttpRequest) -> None:
    """Turns the post that resumes a kept form into that form, as it was first sent."""
    if request.method != "POST" or RESUME_FIELD not in request.POST:
        return
    form = kept_form(request, request.POST[RESUME_FIELD])
    if form["address"] != request.get_full_path():
        raise Refused("This form was kept for another page. Nothing was done.")
    fields = QueryDict(mutable=True)
    for name, texts in form["fields"].items():
        fields.setlist(name, texts)
    files: MultiValueDict[str, SimpleUploadedFile] = MultiValueDict()
    for name, file_name, kind, data in form["files"]:
        files.appendlist(name, SimpleUploadedFile(file_name, base64.b64decode(data), kind))
    vars(request).update(_post=fields, _files=files)
    # A view that leads back must lead to the form's own page.
    request.META["HTTP_REFERER"] = form["page"]
    vars(request).pop("headers", None)
