"""What Save and "Save and publish" do, for any entry."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from console.web.forms.entry_form import EntryForm
from console.web.forms.fields import text_input
from registry.policy.errors import Conflict, Refused
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.review import credits_of
from registry.services.access import Actor
from registry.services.releases.draft import save_entry
from registry.services.releases.publishing import publish_saved


def save_form(actor: Actor, form: EntryForm, key: str) -> EntryForm:
    """Returns the form to show next: one without errors if the entry was saved."""
    if form.is_valid():
        with form.refusals():
            try:
                save_entry(actor=actor, section=form.section, key=key, body=form.body, base=form.entry)
            except Conflict as conflict:
                form = form.rebased(draft_snapshot().body(form.section, key) or {})
                form.add_error(None, str(conflict))
    return form


def form_to_recreate(
    request: HttpRequest, section: str, key: str, noun: str, new_form: Callable[[], EntryForm]
) -> EntryForm | None:
    """If the entry was deleted while it was being edited: the form for a new one, with all that was typed."""
    if "base" not in request.POST or (section, key) in draft_snapshot().entries:
        return None
    form = new_form()
    form.data = {**form.data, "name": key}
    form.fields.setdefault("name", forms.CharField(widget=text_input()))
    form.add_error(None, f"Someone deleted this {noun} while you were editing. Save to create it again.")
    return form


def after_saving(request: HttpRequest, actor: Actor, section: str, key: str, url: str) -> HttpResponse:
    """Publish the entry if that was asked, say what happened, and go to `url` or to the review."""
    address = (section, key)
    if draft_snapshot().entries.get(address) == (live := live_snapshot()).entries.get(address) and (
        section != "tools" or key in live.tools
    ):
        messages.success(request, "Saved. This is what is live, so there is nothing to publish.")
    elif "publish" not in request.POST:
        messages.success(request, "Saved to the draft. Agents get it once it is published.")
    else:
        try:
            release = publish_saved(actor=actor, address=address, note=f"Edited {section.removesuffix('s')} {key}")
        except Refused as refusal:
            messages.warning(request, f"Saved to the draft, but not published. {refusal}")
            return redirect("publish")
        added = sorted(live_snapshot().upstreams.keys() - live.upstreams.keys())
        along = f", with the tools of {', '.join(added)}" if added else ""
        messages.success(request, f"Saved and published as release {release.number}{along}.")
        if left := sorted({name for people in credits_of().get(address, {}).values() for name in people}):
            messages.info(request, f"What {', '.join(left)} changed here is not published, and stays in the draft.")
    return redirect(url)
