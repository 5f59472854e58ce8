"""Selection cases and their runs."""

from django.db.models import Count, Max, Q, QuerySet

from registry.models import SelectionCase, SelectionRun
from registry.policy.config.snapshot import Snapshot
from registry.policy.errors import NotFound
from registry.policy.text.jsontext import digest
from registry.selectors.releases.draft import current_state


def cases(*, role: str = "", search: str = "") -> QuerySet[SelectionCase]:
    found = SelectionCase.objects.filter(**({"role": role} if role else {})).order_by("-pk")
    for word in search.split():
        found = found.filter(Q(request__icontains=word) | Q(tool_key__icontains=word))
    return found


def names_by_key(snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """What a case may call each tool."""
    return {key: (tool.name, key, tool.original_name) for key, tool in snapshot.tools.items()}


def present_basis() -> str:
    """A changed case gets a new id, so the count and the highest id tell of any change."""
    state, held = current_state(), SelectionCase.objects.aggregate(Count("pk"), Max("pk"))
    return digest([state.draft_version, state.release_version, held])


def present_run() -> SelectionRun | None:
    """The latest that judges the draft, the release and the cases as they are now."""
    return SelectionRun.objects.filter(basis=present_basis()).order_by("-pk").first()


def find_selection_run(pk: int) -> SelectionRun:
    if (run := SelectionRun.objects.filter(pk=pk).first()) is None:
        raise NotFound("selection run", pk)
    return run
