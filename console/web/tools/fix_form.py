"""The tool editor's card for mending results in the gateway."""

from console.web.forms import fields
from console.web.forms.entry_form import Group
from console.web.forms.fields import EntryField
from registry.policy.results.fixed_tools import is_free_read
from registry.policy.tools.tool import Tool

_EXAMPLES = {
    "expand": "- {tool: tracker/get_task, join: {id: id}, fields: {closed_by: closer.login}}",
    "filters": "closed_by: {field: closed_by, match: person}",
    "pages": "{page: page, size: limit, per_page: 50}",
}


def fix_group(tool: Tool) -> Group:
    told = "Adds the caller's id, name and role to each result."
    rows = [[fields.choice("viewer", "Say who is calling", {None: "No", True: "Yes"}, help=told)]]
    policy = tool.policy
    if is_free_read(tool) or policy.expand or policy.filters or policy.select or policy.narrow:
        rows[0].append(fields.line("rows", "Where the rows are", placeholder="Found by itself"))
        adds = "Adds the parameters where, contains and fields."
        rows[0].append(fields.choice("narrow", "Let agents narrow it", {None: "No", True: "Yes"}, help=adds))
        rows += [
            [_yaml("expand", "Expand each row", "Saves the agent's round trips and tokens, not the upstream's work.")],
            [_yaml("filters", "Filters to add", "A match is equals, one_of, date_range or person.")],
            [_yaml("pages", "How to turn the pages", "With this, a filter searches every page.")],
            [fields.lines("select", "Keep only these fields", code=True, help="One path on each line.")],
        ]
    return Group("Mend its results", rows, note="For an upstream that you cannot change.")


def _yaml(name: str, label: str, help: str) -> EntryField:
    return fields.yaml(name, label, placeholder=_EXAMPLES[name], help=help)
