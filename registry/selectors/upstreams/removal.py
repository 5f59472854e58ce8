"""What depends on an upstream, for the person who is about to remove it."""

import re
from collections.abc import Collection, Iterator

from registry.models import Approval, PersonalConnection, SelectionCase, SharedConnection
from registry.policy.config.patterns import selected_by
from registry.policy.config.sections import DEFINITIONS
from registry.policy.config.snapshot import Snapshot
from registry.policy.scripts.entry import COMPOSITES
from registry.policy.tools.mentions import references
from registry.policy.tools.tool import Tool
from registry.selectors.approvals.requests import standing_as
from registry.selectors.upstreams.status import UpstreamStatus

_NAMED = 5
_DESCRIBED_APART = ("upstreams", DEFINITIONS, "tools", COMPOSITES, "roles", "scenes")


def consequences_of_removing(upstream: UpstreamStatus) -> list[str]:
    """In sentences, apart from what roles lose."""
    own = {served.tool.key: served.tool for served in upstream.tools}
    return [*_in_policy(upstream.snapshot, upstream.name, own), *_in_use(upstream.name, own)]


def _in_policy(draft: Snapshot, name: str, own: dict[str, Tool]) -> Iterator[str]:
    others = [draft.tools[key] for key in draft.texts("tools") if key in draft.tools and key not in own]
    groups = {
        "Approval gates go with {}.": [it.name for it in own.values() if it.policy.confirm],
        "Budgets go with {}.": [it.name for it in own.values() if it.policy.budget],
        "The dry run of {} stops working.": [
            it.name for it in others if it.policy.dry_run and it.policy.dry_run.tool in own
        ],
        "The expansion of {} stops working.": [
            it.name for it in others if any(step.tool in own for step in it.policy.expand)
        ],
        "No role is served {} any longer, for want of its tools.": [
            name for name, composite in draft.composites.items() if own.keys() & composite.uses
        ],
        "The wording of {} loses its references to it.": [it.name for it in others if own.keys() & references(it)],
        "Its tools are named by {}.": [
            f"{section.removesuffix('s')} {key}"
            for (section, key), text in sorted(draft.entries.items())
            if section not in _DESCRIBED_APART and re.search(rf'(?:"|\|\s*){re.escape(name)}[/:]', text)
        ],
    }
    for scene, policy in draft.scenes.items():
        if count := sum(map(selected_by(policy), own.values())):
            yield f"Scene {scene} loses {count:,}."
    yield from (sentence.format(_some(names)) for sentence, names in groups.items() if names)


def _in_use(name: str, keys: Collection[str]) -> Iterator[str]:
    prefix = f"{name}/"
    open_requests = Approval.objects.filter(
        standing_as(Approval.Status.PENDING) | standing_as(Approval.Status.APPROVED), tool_key__startswith=prefix
    )
    # SQLite's startswith ignores case, so the keys decide.
    if count := sum(key in keys for key in open_requests.values_list("tool_key", flat=True)):
        yield f"{count:,} waiting approval {'request' if count == 1 else 'requests'} can no longer run."
    if count := PersonalConnection.objects.filter(upstream=name).count():
        yield f"{count:,} personal {'connection is' if count == 1 else 'connections are'} deleted."
    if SharedConnection.objects.filter(upstream=name).exists():
        yield "Its shared sign-in is deleted."
    cases = SelectionCase.objects.filter(tool_key__startswith=prefix).values_list("tool_key", flat=True)
    if count := sum(key in keys for key in cases):
        yield f"{count:,} selection {'case' if count == 1 else 'cases'} can no longer be judged."


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
