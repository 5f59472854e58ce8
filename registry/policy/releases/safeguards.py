"""Rules about changing the policy. They are part of it, so a release can weaken one only under the rule as it is."""

from registry.policy.config.fields import Entry

SAFEGUARDS = "safeguards"
PUBLISHING = "publishing"
"""The section's one key."""


class PublishingPolicy(Entry):
    second_person: bool = False
