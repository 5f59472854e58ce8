"""Applying a config file: reach its upstreams, then make the draft equal it and publish, all or nothing."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from django.db import connections, transaction
from django.db.models import F
from django.utils import timezone

from registry.models import Contribution, Listing, Offer, Proposal, Release, State, Upstream
from registry.policy.config.entries import UPLOADED
from registry.policy.config.file import MAX_PROBLEMS, Config, Problem, problems_of
from registry.policy.config.file_checks import misplaced_overrides, overwritten_edits
from registry.policy.config.sections import DEFINITIONS, SECTIONS, upstream_of
from registry.policy.config.snapshot import Address, Snapshot
from registry.policy.errors import Conflict, Invalid
from registry.policy.releases import storage
from registry.policy.releases.diff import Diff, changed_upstreams
from registry.policy.releases.parts import text_of
from registry.policy.text.jsontext import Json
from registry.policy.upstreams.offers import Offered, connection_of, offers_text
from registry.policy.upstreams.openapi.tools import Progress, tools_of
from registry.policy.upstreams.variables import REFERENCE
from registry.selectors.releases.draft import draft_snapshot, live_snapshot
from registry.selectors.releases.review import Review, review_draft, review_of
from registry.selectors.upstreams.status import draft_health, inbox, upstream_secrets
from registry.services.access import Ability, Actor
from registry.services.releases.entries import write_entries
from registry.services.releases.proposals import release_or_proposal
from registry.services.releases.publishing import work_out
from registry.services.releases.state import policy_lock
from registry.services.upstreams.editing import PreparedUpstream, prepare_upstream, store_upstream
from registry.services.upstreams.listings import confirm_listing
from registry.services.upstreams.offers import (
    accept_changes,
    read_offers,
    reconcile,
    record_offers,
    record_outcome,
)
from registry.services.upstreams.sync import for_listing
from registry.services.upstreams.tokens import list_tools
from registry.upstreams.catalog import MAX_CATALOG_BYTES, read_catalog
from registry.upstreams.http_api.document import read_document_file
from registry.upstreams.protocol import UpstreamError

FETCHES_AT_ONCE = 16
_ATTEMPTS = 4
_PAUSE_SECONDS = 0.02
"""Between transactions, so that a call that waits for SQLite's lock gets its turn."""

Listings = dict[str, list[Any] | UpstreamError]
Syncs = dict[str, dict[str, Offered] | UpstreamError]


@dataclass(frozen=True)
class UpstreamReport:
    name: str
    health: str
    tools: int
    unclassified: int
    waiting: int
    set_aside: Mapping[str, str]
    """Why each cannot be served, by key."""
    error: str
    error_detail: str


@dataclass(frozen=True)
class Applied:
    review: Review
    upstreams: list[UpstreamReport]
    new_secrets: list[str]
    """The live upstreams whose secrets change. That needs no release."""
    refusal: str
    """Why nothing was changed, or would be; empty when the file can be applied."""
    release: int | None
    proposal_url: str
    """Where the release waits, if it needs a second person."""


def apply_config(
    *,
    actor: Actor,
    config: Config,
    folder: Path,
    environment: Mapping[str, str],
    check: bool = False,
    accept: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Applied:
    """Relative paths start at `folder`. With `check`, or on a refusal, the same work is done and rolled back.

    Which draft the file gives is known only once it is written, and its diff must not be worked out under the lock. So
    the diff is of a guess; if the guess was wrong, the writes are rolled back and made again with the right one.
    """
    actor.require(Ability.ADMINISTER)
    started = timezone.now()
    prepared, listings = _prepare(actor, config, folder, environment, progress)
    listings |= _fetch([upstream for upstream in prepared if upstream.policy.command or upstream.target.url], progress)
    names = [upstream.name for upstream in prepared]

    wanted = _wanted(config, prepared)
    news, unchanged = _read_syncs(wanted, listings)
    expected, applied = review_of(_guess(wanted, news)), storage.whole(wanted)

    for _ in range(_ATTEMPTS):
        if not check:
            work_out(expected.diff)
        with policy_lock():
            before, secrets = draft_snapshot(), upstream_secrets()
            overwritten = "" if force else _overwritten(before, wanted)
            _write_draft(actor, wanted, prepared, secrets)
            _record(actor, wanted, news, started)
            if accept:
                accept_waiting(actor=actor, names=names)
            _require_known_tools(config, before)

            review, made = review_draft(), None
            if as_expected := _is_same(review.diff, expected.diff):
                review = replace(review, diff=expected.diff)
            commits = as_expected and not (check or overwritten or review.diff.blockers)
            if commits:
                State.objects.update(applied=applied)
                if review.diff.changes:
                    made = release_or_proposal(actor, review, f"Applied {Path(config.name).name}")
            reports = [] if commits else upstream_reports(names)
            transaction.set_rollback(not commits)
        for name in unchanged if commits else ():
            time.sleep(_PAUSE_SECONDS)
            with policy_lock():
                confirm_listing(name, wanted.upstreams[name], unchanged[name])
        if as_expected or check or overwritten:
            blockers = [] if overwritten else review.diff.blockers
            return Applied(
                review=review,
                upstreams=reports or upstream_reports(names),
                new_secrets=[
                    it.name for it in prepared if secrets.get((it.name, it.policy.origin), it.values) != it.values
                ],
                refusal=overwritten or ("\n".join(["This cannot be published.", *blockers]) if blockers else ""),
                release=made.number if isinstance(made, Release) else None,
                proposal_url=made.url if isinstance(made, Proposal) else "",
            )
        expected = review
    raise Conflict("The policy keeps changing while the file is applied. Nothing was changed; try again in a moment.")


def _is_same(one: Diff, other: Diff) -> bool:
    sides = ((it.digest, it.suspended_before, it.suspended_after) for it in (one, other))
    return len(set(sides)) == 1


def accept_waiting(*, actor: Actor, names: Collection[str]) -> None:
    """Accept all that waits in the inbox for these upstreams. What someone dismissed stays dismissed."""
    with policy_lock():
        keys = inbox().filter(upstream__in=names, problem="").values_list("key", flat=True)
        accept_changes(actor=actor, seen=dict.fromkeys(keys))


def upstream_reports(names: Collection[str]) -> list[UpstreamReport]:
    """How these upstreams stand in the draft."""
    rows, tools = draft_health(), defaultdict(list)
    for tool in draft_snapshot().tools.values():
        tools[tool.upstream].append(tool)
    offers = list(Offer.objects.exclude(change="").defer("definition").order_by("key"))
    reports = []
    for name in names:
        row = rows.get(name) or Upstream(name=name)
        own, changes = tools[name], [offer for offer in offers if offer.upstream_id == name]
        reports.append(
            UpstreamReport(
                name=name,
                health=row.health,
                tools=len(own),
                unclassified=sum(tool.is_unclassified and not tool.policy.hidden for tool in own),
                waiting=sum(not (offer.problem or offer.dismissed) for offer in changes),
                set_aside={offer.key: offer.problem for offer in changes if offer.problem},
                error=row.error,
                error_detail=row.error_detail,
            )
        )
    return reports


def read_catalog_file(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            return read_catalog(file.read(MAX_CATALOG_BYTES + 1))
    except OSError as error:
        raise Invalid(f"The catalog {path} cannot be read: {error.strerror}. Check the path.") from None


def _prepare(
    actor: Actor, config: Config, folder: Path, environment: Mapping[str, str], progress: Progress | None
) -> tuple[list[PreparedUpstream], Listings]:
    """Files are read here: one that cannot be read is a fault in the input, not a server that is down."""
    prepared: list[PreparedUpstream] = []
    listings: Listings = {}
    problems: list[Problem] = []
    for name, body in config.sections["upstreams"].items():
        at: tuple[str, ...] = ("upstreams", name)
        uploaded = _is_uploaded(name, body)
        try:
            located = body if uploaded else _located(body, folder, environment)
            upstream = prepare_upstream(
                actor=actor, name=name, body=located, environment=environment, uploaded=uploaded
            )
            prepared.append(upstream)
            if upstream.target.document and not uploaded:
                at = (*at, "openapi")
                listings[name] = tools_of(read_document_file(Path(upstream.target.document)), progress)
            if "catalog" in body and not uploaded:
                at = (*at, "catalog")
                listings[name] = read_catalog_file(Path(located["catalog"]))
        except Invalid as error:
            problems += problems_of(error, at)
    if problems:
        raise config.error(problems)
    return prepared, listings


def _is_uploaded(name: str, body: Json) -> bool:
    """The `catalog` or `openapi` of one that was uploaded is a label, and names no file."""
    known = draft_snapshot().upstreams.get(name)
    if body.get("openapi") == UPLOADED:
        return True
    return bool(known and known.catalog and known.catalog == body.get("catalog") and not known.from_operator)


def _located(body: Json, folder: Path, environment: Mapping[str, str]) -> Json:
    field = "cwd" if "command" in body else "catalog" if "catalog" in body else None
    document = REFERENCE.sub(lambda match: environment.get(match[1], match[0]), body.get("openapi", ""))
    if document and "://" not in document and not document.startswith("${"):
        field, body = "openapi", body | {"openapi": document}
    if field is None:
        return body
    try:
        return body | {field: str((folder / Path(body.get(field, "")).expanduser()).resolve())}
    except (OSError, RuntimeError, ValueError) as error:
        raise Invalid(fields={field: f"This cannot be used as a path: {error}"}) from None


def _fetch(upstreams: list[PreparedUpstream], progress: Progress | None) -> Listings:
    targets = {upstream.name: for_listing(upstream.target, upstream.policy) for upstream in upstreams}

    def listing(upstream: PreparedUpstream) -> list[Any] | UpstreamError:
        try:
            return list_tools(targets[upstream.name], upstream.policy, progress)
        except UpstreamError as error:
            return error
        finally:
            connections.close_all()

    with ThreadPoolExecutor(FETCHES_AT_ONCE, thread_name_prefix="apply") as threads:
        return dict(zip([upstream.name for upstream in upstreams], threads.map(listing, upstreams), strict=True))


def _wanted(config: Config, prepared: list[PreparedUpstream]) -> Snapshot:
    texts = {
        (section, key): text_of(section, body)
        for section, entries in config.sections.items()
        for key, body in entries.items()
    }
    return Snapshot().replacing(texts | {("upstreams", upstream.name): upstream.text for upstream in prepared})


def _overwritten(draft: Snapshot, wanted: Snapshot) -> str:
    text = State.objects.values_list("applied", flat=True).get()
    applied = storage.opened(text) if text else Snapshot()
    edits = list(overwritten_edits(applied=applied, draft=draft, wanted=wanted))
    if not edits:
        return ""
    lines = [f"  {it[0].removesuffix('s')} {it[1]}: {what}{_editors(it)}" for it, what in edits[:MAX_PROBLEMS]]
    if len(edits) > MAX_PROBLEMS:
        lines.append(f"  and {len(edits) - MAX_PROBLEMS:,} more")
    fix = "Copy them into the file (`toolweir export` prints the published ones), or overwrite them with --force."
    fix += " To add a client's servers and remove nothing, use `toolweir import FILE --add`."
    return "\n".join(["Nothing was changed. The file would overwrite these edits, made outside it:", *lines, fix])


def _editors(address: Address) -> str:
    """Those of its unpublished edits, or else of the release that last changed it."""
    rows = Contribution.objects.filter(section=address[0], key=address[1])
    release = rows.order_by(F("release").desc(nulls_first=True)).values_list("release", flat=True).first()
    names = sorted(set(rows.filter(release=release).values_list("author", flat=True)))
    return f" by {', '.join(names)}" if names else ""


def _texts(wanted: Snapshot) -> dict[Address, str | None]:
    """What to write so that the draft equals the file."""
    draft, live = draft_snapshot(), live_snapshot()
    texts: dict[Address, str | None] = {address: None for address in draft.entries if address[0] in SECTIONS}
    texts |= dict.fromkeys(draft.belonging_to(draft.upstreams.keys() - wanted.upstreams.keys()))
    # A live upstream that someone took out of the draft comes back with the pins that it has.
    returning = live.belonging_to(wanted.upstreams.keys() - draft.upstreams.keys())
    texts |= {address: live.entries[address] for address in returning if address[0] == DEFINITIONS}
    return {**texts, **wanted.entries}


def _write_draft(
    actor: Actor,
    wanted: Snapshot,
    prepared: list[PreparedUpstream],
    secrets: Mapping[tuple[str, str], Mapping[str, str]],
) -> None:
    before = draft_snapshot()
    write_entries(actor, _texts(wanted))
    for it in prepared:
        has_its_secrets = it.values.items() <= secrets.get((it.name, it.policy.origin), {}).items()
        if it.name not in before.upstreams or not has_its_secrets:
            store_upstream(actor=actor, prepared=it)
    if changed := changed_upstreams(before, draft_snapshot()):
        reconcile(changed)


def _read_syncs(wanted: Snapshot, listings: Listings) -> tuple[Syncs, dict[str, datetime | None]]:
    """Those that say something new, and when the others last said it. They need no place in the release."""
    healthy = Listing.objects.filter(error="", upstream__error="").exclude(synced_at=None)
    known = {(it.upstream_id, it.connection): it for it in healthy}
    drafted = draft_snapshot().upstreams
    news: Syncs = {}
    unchanged = {}
    for name, listing in listings.items():
        policy = wanted.upstreams[name]
        if isinstance(listing, UpstreamError):
            news[name] = listing
        else:
            offered, last = read_offers(name, policy, listing), known.get((name, connection_of(policy)))
            if name in drafted and last and last.offers == offers_text(offered):
                unchanged[name] = last.synced_at
            else:
                news[name] = offered
    return news, unchanged


def _guess(wanted: Snapshot, syncs: Syncs) -> Snapshot:
    """The draft that the file gives, unless it accepts changes or someone else edits meanwhile."""
    draft = draft_snapshot().replacing(_texts(wanted))
    pinned = set(map(upstream_of, draft.texts(DEFINITIONS)))
    firsts = [offered for name, offered in syncs.items() if name not in pinned and isinstance(offered, dict)]
    guess = draft.replacing(
        {(DEFINITIONS, key): it.text for offered in firsts for key, it in offered.items() if not it.problem}
    )
    _ = guess.tools  # Compiled once in a process, and so not under the lock.
    return guess


def _record(actor: Actor, wanted: Snapshot, syncs: Syncs, started: datetime) -> None:
    for name, offered in syncs.items():
        policy = wanted.upstreams[name]
        with policy_lock():
            if Listing.objects.filter(upstream=name, connection=connection_of(policy), synced_at__gt=started).exists():
                continue
            if isinstance(offered, UpstreamError):
                record_outcome(name=name, policy=policy, error=offered)
            else:
                record_offers(actor=actor, name=name, policy=policy, offered=offered)


def _require_known_tools(config: Config, before: Snapshot) -> None:
    found = misplaced_overrides(
        before=before,
        after=draft_snapshot(),
        offered=set(Offer.objects.values_list("key", flat=True)),
        down={name for name, seen in draft_health().items() if seen.error},
    )
    if problems := list(islice(found, MAX_PROBLEMS)):
        raise config.error(problems)
