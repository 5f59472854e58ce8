"""An audit entry in words. An action that is not listed here is worded from its name and its details."""

from collections.abc import Iterator
from contextlib import suppress
from string import Formatter
from typing import Any

from registry.policy.audit.actions import EDITS, meant_action, subject_name
from registry.policy.limits.wording import in_words
from registry.policy.text.jsontext import Json, dumps

_SENTENCES = {
    "access.approved": "Granted {what}, which {person} asked for in {it}",
    "access.lapsed": "Ended {it}, by {person} for {what}",
    "access.rejected": "Rejected {it}, by {person} for {what}",
    "access.replaced": "Replaced {it}, by {person} for {what}",
    "access.requested": "Made {it}, by {person} for {what}",
    "access.revoked": "Revoked {what}, which {person} asked for in {it}",
    "access.withdrawn": "Withdrew {it}, by {person} for {what}",
    "agent.authorised": "Let a client sign in as {it}",
    "agent.budget_changed": "Changed the budget of {it}",
    "agent.budget_removed": "Removed the budget of {it}",
    "agent.budget_set": "Set a budget for {it}",
    "approval.approved": "Approved {it}, by agent {agent} to call {tool}",
    "approval.discounted": "Stopped counting the approval of {people} on {it}, by agent {agent} to call {tool}",
    "approval.previewed": "Asked for a new dry run of {it}, by agent {agent} to call {tool}",
    "approval.rejected": "Rejected {it}, by agent {agent} to call {tool}",
    "backup.restored": "Restored a backup made at {made_at}",
    "change.accepted": "Accepted what {it} offers",
    "change.dismissed": "Dismissed the upstream's change to {it}",
    "channel.secret_replaced": "Replaced the signing secret of {it}",
    "channel.tested": "Asked for a test message to {it}",
    "connection.ended": "Lost the shared sign-in to {it}, which its server would not renew",
    "connection.made": "Connected their own account in {it}",
    "connection.removed": "Disconnected their own account in {it}",
    "connection.shared": "Signed in to {it} for every caller",
    "connection.unshared": "Removed the shared sign-in to {it}",
    "delivery.retried": "Queued delivery {delivery} to {it} again",
    "draft.discarded": "Discarded changes in {it}",
    "encryption.rotated": "Rotated the encryption key",
    "escalation.answered": "Answered {it}, of run {run}",
    "feed.payloads_read": "Read the payloads of calls {calls} from the event feed",
    "finding.dismissed": "Dismissed finding {finding}, “{subject}”",
    "finding.reopened": "Reopened finding {finding}, “{subject}”",
    "payloads.read": "Read payloads in {subject}",
    "proposal.created": "Asked for a second person's approval in {it}",
    "proposal.signed": "Put their name to {it}",
    "proposal.withdrawn": "Withdrew {it}",
    "provisioning.group_created": "Provisioned {it}",
    "provisioning.group_deleted": "Deleted {it}",
    "provisioning.group_edited": "Changed {it}",
    "provisioning.refused": "Refused the identity provider's request {request}",
    "provisioning.token_created": "Made a SCIM token",
    "provisioning.token_revoked": "Revoked a SCIM token",
    "release.rolled_back": "Rolled back, as {it}",
    "selection.cases_added": "Added selection cases for {it}",
    "selection.cases_deleted": "Deleted selection cases",
    "sign_on.group_mapped": "Set what {it} gives its members",
    "sign_on.group_unmapped": "Removed the mapping of {it}",
    "suggestions.accepted": "Accepted suggestions from the log",
    "suggestions.dismissed": "Dismissed suggestions from the log",
    "token.created": "Made an API token for {it}",
    "token.revoked": "Revoked an API token of {it}",
    "upstream.approved_connected": "Connected {it} from the approved server {server}",
    "upstream.changed": "Found that {it} offers something new or changed",
    "upstream.secrets_set": "Changed the secrets of {it}",
    "user.admin_kept": "Kept {it} as the only admin, though the identity provider no longer makes them one",
    "user.deprovisioned": "Removed {it}, who was deleted at the identity provider",
    "user.identity_set": "Set who {it} is in upstream {upstream}",
    "user.link_cancelled": "Cancelled a sign-in link of {it}",
    "user.link_created": "Made a sign-in link for {it}",
    "user.password_changed": "Changed the password of {it}",
    "user.provisioned": "Linked {it} to {user_name} at the identity provider",
    "user.second_factor_enabled": "Turned on a second factor for {it}",
    "user.second_factor_removed": "Removed the second factor of {it}",
}
_LONGEST_TEXT = 160
_MOST_ITEMS = 20
_EMPTY: tuple[object, ...] = (None, "", [], {})

FieldChange = tuple[str, Any, Any]


def summary(action: str, subject: str, detail: Json) -> str:
    """What was done to which thing, and what changed. Long values are shortened: `detail` has them whole."""
    action = meant_action(action, detail)
    opening, told = _opening(action, subject, detail)
    in_the_draft = " in the draft" if action in EDITS else ""
    changed = "; ".join(_change_text(*change) for change in changes(action, detail))
    rest = [f"{name.capitalize()}: {_brief(value)}" for name, value in facts(detail, without=told)]
    sentences = [f"{opening}{in_the_draft}{': ' if changed else ''}{changed}", *rest]
    return " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in sentences)


def changes(action: str, detail: Json) -> list[FieldChange]:
    """The dotted name, old value and new value of each field that differs. An absent field is None."""
    before, after = detail.get("before"), detail.get("after")
    if section := EDITS.get(meant_action(action, detail)):
        with suppress(ValueError):  # An old entry may no longer fit the policy's models.
            before, after = in_words(section, before), in_words(section, after)
    return list(_differences(before, after))


def facts(detail: Json, *, without: frozenset[str] = frozenset()) -> list[tuple[str, Any]]:
    """The details that are not a change."""
    told = without | {"before", "after"}
    return [(name.replace("_", " "), it) for name, it in detail.items() if name not in told and it not in _EMPTY]


def plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return (" " if all(str(it).endswith(".") for it in value) else ", ").join(map(plain, value))
    if isinstance(value, dict):
        return ", ".join(f"{name} {plain(it)}" for name, it in value.items())
    return value if isinstance(value, str) else dumps(value)


def _opening(action: str, subject: str, detail: Json) -> tuple[str, frozenset[str]]:
    """Also gives the details that it has told."""
    it, sentence = subject_name(action, subject), _SENTENCES.get(action, "")
    named = frozenset(name for _, name, _, _ in Formatter().parse(sentence) if name) - {"it", "subject"}
    if sentence and named <= detail.keys():
        return sentence.format(it=it, subject=subject, **{name: _brief(detail[name]) for name in named}), named
    *thing, verb = action.partition(".")[2].split("_")
    return f"{verb.capitalize()} {' '.join([*thing, 'of ']) if thing else ''}{it}", frozenset()


def _differences(before: Any, after: Any, name: str = "") -> Iterator[FieldChange]:
    if isinstance(before, dict | None) and isinstance(after, dict | None) and (before or after):
        old, new = before or {}, after or {}
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif dumps(before) != dumps(after) and (name or before or after):
        yield name, before, after


def _change_text(name: str, before: Any, after: Any) -> str:
    if before in _EMPTY:
        return f"{name} set to {_quoted(after)}"
    if after in _EMPTY:
        return f"{name} removed (was {_quoted(before)})"
    if isinstance(before, list) and isinstance(after, list):
        sides = {"gained": [it for it in after if it not in before], "lost": [it for it in before if it not in after]}
        moves = " and ".join(f"{verb} {_quoted(items)}" for verb, items in sides.items() if items)
        return f"{name} {moves or 'reordered'}"
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > _LONGEST_TEXT:
        # Shortened from its start, each would read the same.
        differs_at = next((at for at, old in enumerate(before) if old != after[at : at + 1]), len(before))
        same = before.rfind(" ", 0, differs_at) + 1
        before, after = ("…" * (same > 0) + text[same:] for text in (before, after))
    return f"{name} from {_quoted(before)} to {_quoted(after)}"


def _quoted(value: Any) -> str:
    if value in _EMPTY:
        return "none"
    return _brief(value) if isinstance(value, int | float) else f"“{_brief(value)}”"


def _brief(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - _MOST_ITEMS:,} more" if len(value) > _MOST_ITEMS else ""
        return plain([_brief(it) for it in value[:_MOST_ITEMS]]) + more
    text = " ".join(plain(value).split())
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
