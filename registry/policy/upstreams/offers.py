"""Reads an upstream's list of tools, and says how each stands against its pin."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.text.jsontext import digest, dumps, storable
from registry.policy.tools.definitions import Unusable, contract, mend
from registry.policy.tools.repairs import check_header_marks
from registry.policy.upstreams.instructions import MAX_CHARACTERS, instructions_key, is_instructions
from registry.policy.upstreams.openapi.route import skip_reason

MAX_ORIGINAL_NAME = 256
UNFIT = ("contract", "removed", "unusable")
"""The changes under which a pin can no longer be served."""
_OURS_ALONE = {
    "prefix",
    "capture",
    "private_payloads",
    "resources",
    "prompts",
    "instructions",
    "isolated",
    "max_isolated",
    "idle_timeout",
}


@dataclass(frozen=True)
class Offered:
    text: str
    problem: str = ""

    @property
    def digest(self) -> str:
        return digest(json.loads(self.text)) if self.text else ""

    def is_like(self, other: "Offered") -> bool:
        return self.text == other.text or self.digest == other.digest


GONE = Offered("")


def connection_of(policy: UpstreamPolicy) -> str:
    """A digest of all that may decide whether a server answers and what it lists, such as its environment."""
    if policy.is_uploaded:
        return policy.address
    return digest(policy.model_dump(mode="json", exclude_defaults=True, exclude=_OURS_ALONE))


def offers_text(offers: Mapping[str, Offered]) -> str:
    return dumps({key: [offer.text, offer.problem] for key, offer in offers.items()})


def offers_in(text: str) -> dict[str, Offered]:
    return {key: Offered(*pair) for key, pair in json.loads(text or "{}").items()}


def read_listing(
    upstream: str, listing: Sequence[Any], instructions: str = "", *, wants_headers: bool = False
) -> dict[str, Offered]:
    """By key. An entry that cannot be served is set aside with its reason, and does not affect the others."""
    offers: dict[str, Offered] = {}
    for position, definition in enumerate(listing, start=1):
        name = definition.get("name") if isinstance(definition, dict) else None
        problem = _problem(definition, wants_headers)
        if not isinstance(name, str) or not name or name != storable(name, MAX_ORIGINAL_NAME):
            name, problem = f"(entry {position})", problem or "Its name is too long or holds a control character."
        elif f"{upstream}/{name}" in offers:
            name, problem = f"{name} (entry {position})", "An earlier tool in the list has the same name."
        elif is_instructions(f"{upstream}/{name}"):
            name, problem = f"{name} (entry {position})", "This name is kept for the upstream's instructions."
        try:
            text = dumps(definition)
        except ValueError:
            text, problem = "null", "It holds NaN or infinity, which JSON cannot carry."
        offers[f"{upstream}/{name}"] = Offered(text, problem)
    if instructions:
        key, too_long = instructions_key(upstream), f"They are longer than the limit of {MAX_CHARACTERS:,} characters."
        pin = dumps({"name": key.partition("/")[2], "description": storable(instructions, MAX_CHARACTERS)})
        offers[key] = Offered(pin, too_long if len(instructions) > MAX_CHARACTERS else "")
    return offers


def _problem(definition: Any, wants_headers: bool) -> str:
    if reason := skip_reason(definition):
        return storable(reason, 1000)
    try:
        mend(definition)
        if wants_headers:
            check_header_marks(definition.get("inputSchema"))
    except Unusable as error:
        return storable(str(error), 1000)
    return ""


def change_from(pin: str | None, offered: Offered) -> str:
    """One of `Offer.Change`."""
    if offered.problem:
        return "unusable"
    if pin is None:
        return "new" if offered.text else ""
    if not offered.text:
        return "removed"
    if Offered(pin).is_like(offered):
        return ""
    return "wording" if contract(mend(json.loads(pin))) == contract(mend(json.loads(offered.text))) else "contract"
