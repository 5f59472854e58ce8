"""The built-in tool that runs an agent's own script, and the advice that comes with a failure."""

import re
from collections.abc import Iterable
from dataclasses import replace

from registry.policy.config.sections import BUILT_IN
from registry.policy.scripts.limits import MAX_CALLS, MAX_CODE, MAX_COMPUTE_SECONDS, RESULT_TOKENS
from registry.policy.tools.builtins import built_in_tool
from registry.policy.tools.tool import Tool

RUN_SCRIPT = f"{BUILT_IN}/run_script"
_MODULES = "asyncio, json, re, math, datetime, csv, collections and itertools"
_DESCRIPTION = (
    "Runs your Python script over the read-only tools {which}, and returns only its last expression. Use it in place "
    "of many calls, to loop, join, filter or count.\n"
    '`await call("tool_name", {{arguments}})` gives the structured content, else the parsed JSON, else the text; it '
    "raises on an error. `asyncio.gather` makes calls side by side. `text_of(answer)` gives an answer's text, and "
    "`read_rows(answer)` the rows of a table or list in it.\n"
    f"You may import {_MODULES}. There are no files or network, and no tools that write or need approval. At most "
    f"{MAX_CALLS:,} calls and {MAX_COMPUTE_SECONDS} s of computing. Nothing is kept between scripts."
)
_ADVICE = {
    r"coroutine": "Put `await` before each call(...) and asyncio.gather(...).",
    r"^(ModuleNotFound|Import)Error": f"You may import {_MODULES}.",
    r"gather\(\) does not": "To let one call fail alone, put try and except inside an async function of your own.",
    r"^PermissionError|not supported in this environment": "A script reaches the world only through call(...).",
    r"^NotImplementedError": "The sandbox runs a subset of Python. Write this another way.",
    r"^NameError": 'Nothing is kept from earlier scripts, and tools are called as `await call("tool_name", {...})`.',
}
_ABOUT_SHAPE = re.compile(r"(Key|Index|Type|Attribute|Value|json\.JSONDecode)Error")


def script_tool(tools: Iterable[Tool], *, searches: bool) -> Tool | None:
    """None where none of the tools could be called by a script."""
    if not (reads := tuple(tool for tool in tools if tool.effect == "read" and not tool.is_built_in)):
        return None
    tool = built_in_tool(
        "run_script",
        _DESCRIPTION.format(which="that a search finds" if searches else "in this list"),
        {"code": {"type": "string", "description": "The script.", "minLength": 1, "maxLength": MAX_CODE}},
        required=["code"],
        open_world=any(tool.is_external for tool in reads),
    )
    return replace(tool, uses=reads, policy=tool.policy.model_copy(update={"max_result_tokens": RESULT_TOKENS}))


def advice_for(cause: str) -> str:
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, cause)), "")


def may_be_about_shape(cause: str) -> bool:
    """Whether the script may have expected an answer to look otherwise."""
    return bool(_ABOUT_SHAPE.match(cause))
