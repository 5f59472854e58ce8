"""The fields of the role and scene editors. A further card is one more Group in either list."""

from console.web.forms import fields
from console.web.forms.entry_form import Group, in_tabs
from console.web.limits.budget_form import role_limit_groups


def _about() -> Group:
    return Group("About", [[fields.line("description", "Description", help="For people. Agents never see it.")]])


def _ceilings(note: str) -> Group:
    tools = fields.count("max_tools", "Most tools", placeholder="No ceiling")
    tokens = fields.count("max_tokens", "Most tokens", placeholder="No ceiling")
    return Group("Ceilings", [[tools, tokens]], note=note)


def _discovery() -> Group:
    ways = {None: "List every tool", "search": "List a few tools that search, describe and call"}
    pinning = "Listed even when the rest is searched. One on each line, as upstream/original_name."
    pinned = fields.lines("pinned", "Pinned tools", code=True, help=pinning, references="bare")
    return Group("Discovery", [[fields.choice("discovery", "How agents find tools", ways)], [pinned]])


def _definitions() -> Group:
    does = "Compact ones lack generated titles, $schema, null defaults and the like. Calls are checked as before."
    ways = {None: "As the upstreams wrote them", True: "Compact"}
    return Group("Definitions", [[fields.choice("compact", "Schemas", ways, help=does)]])


def _scripts() -> Group:
    does = "The agent's own script calls the role's reads in a sandbox, and only its result costs tokens."
    ways = {None: "No", True: "Yes, list toolweir_run_script"}
    return Group("Scripts", [[fields.choice("scripts", "Agents may run scripts", ways, help=does)]])


def role_groups() -> list[Group]:
    allowing = "One on each line: a permission such as github:read, or a tool such as github/list_*. * is anything."
    allow = fields.lines("allow", "Allow", rows=3, code=True, help=allowing)
    deny = fields.lines("deny", "Deny", rows=2, code=True, help="Deny wins over allow.")
    lending = "Their allow and deny count as this role's own, and their rules and gates bind it too."
    includes = fields.words("includes", "Includes the roles", placeholder="None", help=lending)
    tools = Group("Tools", [[allow], [deny]], template="tools/roles/patterns.html")
    return in_tabs(
        {
            "Access": [_about(), tools, Group("Other roles", [[includes]])],
            "Listing": [_discovery(), _definitions(), _scripts(), _ceilings("A list past these cannot be published.")],
            "Limits": role_limit_groups(),
        }
    )


def scene_groups() -> list[Group]:
    naming = "One on each line, as upstream/original_name. * stands for anything."
    tools = fields.lines("tools", "Tools", rows=4, code=True, help=naming, references="bare")
    return [
        _about(),
        Group("Selection", [[tools]], template="tools/roles/patterns.html"),
        _ceilings("They hold for each role's list in this scene."),
    ]
