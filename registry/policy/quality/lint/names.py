"""The rules by name, and the team's glossary. The policy refers to both."""

from typing import Annotated, Literal

from pydantic import Field

from registry.policy.config.fields import Entry, OneOrMany, Text, ToolKey
from registry.policy.config.widening import BY_PARTS, harmless

Rule = Literal[
    "hidden_text",
    "contradicting_hints",
    "unusable_definition",
    "caller_id",
    "leak_risk",
    "look_alike",
    "thin_description",
    "hidden_tool_mention",
    "client_limit",
    "undocumented_parameters",
    "abbreviation",
    "unbounded_list",
    "outsized_definition",
]
GLOSSARY = "glossary"
WAIVERS = "waivers"
_ONLY_LINT = harmless("Only lint reads it.")


class TermPolicy(Entry):
    """An abbreviation that the team's agents are told elsewhere, such as in their system prompt."""

    if_added = BY_PARTS
    if_removed = BY_PARTS

    meaning: Annotated[Text, _ONLY_LINT] = Field(min_length=1)


class WaiverPolicy(Entry):
    """Why a rule does not apply to several tools. For one tool, its own `waive` says so."""

    if_added = BY_PARTS
    if_removed = BY_PARTS

    rule: Annotated[Rule, _ONLY_LINT]
    tools: Annotated[tuple[ToolKey, ...], OneOrMany, _ONLY_LINT] = Field(min_length=1)
    reason: Annotated[Text, _ONLY_LINT] = Field(min_length=1)
