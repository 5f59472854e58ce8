"""How far a person's import has come, for the page that waits on it.

It is kept in the process that does the work. Another process has nothing to say, and the page keeps its last sentence.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.http import HttpRequest, HttpResponse

from console.web.access import requires
from registry.policy.openapi.tools import Progress
from registry.services.access import Ability, Actor

_latest: dict[str, str] = {}


@contextmanager
def watched_by(actor: Actor) -> Iterator[Progress]:
    try:
        yield lambda sentence: _latest.update({actor.name: sentence})
    finally:
        _latest.pop(actor.name, None)


@requires(Ability.ADMINISTER)
def import_progress(request: HttpRequest, actor: Actor) -> HttpResponse:
    return HttpResponse(_latest.get(actor.name, ""), content_type="text/plain; charset=utf-8")
