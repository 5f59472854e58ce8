"""Rules about changing the policy. They are part of it, so a release can weaken one only under the rule as it is."""

from typing import Annotated

from registry.policy.config.fields import Entry
from registry.policy.config.widening import BY_PARTS, when_off

SAFEGUARDS = "safeguards"
PUBLISHING = "publishing"
"""The section's one key."""


class PublishingPolicy(Entry):
    if_added = BY_PARTS
    if_removed = BY_PARTS

    second_person: Annotated[bool, when_off("Releases that widen access no longer need a second person.")] = False
