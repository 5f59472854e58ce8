"""A run's operations as tools, for agents that have only MCP. They are listed only to a run's token."""

from registry.policy.limits.budgets import RunLimits
from registry.policy.runs.profiles import MAX_WAIT_SECONDS
from registry.policy.text.jsontext import Json
from registry.policy.tools.builtins import built_in_tool


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_RETRY = {"idempotency_key": _text("A retry with the same key counts once.")}
_MONEY = {"type": "number", "minimum": 0}
_LIMITS = {name: _MONEY if name == "cost" else {"type": "integer"} for name in RunLimits.model_fields}

RUN_STATUS = built_in_tool(
    "run_status",
    "Says whether your run may go on and what it has left, with people's answers, the saved checkpoints and the "
    "actions that you may hand off. Call it with wait after a decision of escalate.",
    {
        "wait": {
            "type": "integer",
            "minimum": 0,
            "maximum": MAX_WAIT_SECONDS,
            "description": "Seconds to wait for a person's answer.",
        }
    },
)
HAND_OFF = built_in_tool(
    "hand_off",
    "Call before you pass work or a question to another agent, and obey the decision. continue: go ahead. reject: fix "
    "what the reason names. escalate: wait for a person. fallback: use the value instead. stop: finish now.",
    {
        "from": _text("Your name."),
        "to": _text("The other agent's name."),
        "action": _text("To ask what a parameter means: clarify, with params {parameter, question}."),
        "params": {"type": "object"},
        **_RETRY,
    },
    required=("from", "to", "action"),
    effect="write",
)
SAVE_CHECKPOINT = built_in_tool(
    "save_checkpoint",
    "Saves your progress under a name, so that a person or a resumed run can read it back.",
    {"name": {"type": "string"}, "state": {"type": "object"}, **_RETRY},
    required=("name", "state"),
    effect="write",
)
REPORT_USAGE = built_in_tool(
    "report_usage",
    "Adds the model tokens and money spent since your last report to the run's budget.",
    {"model_tokens": {"type": "integer", "minimum": 0}, "cost": _MONEY, **_RETRY},
    effect="write",
)
FORK_RUN = built_in_tool(
    "fork_run",
    "Gives a token for a sub-agent to connect with. It spends from your budget; limits and a scene only narrow it.",
    {
        "name": {"type": "string"},
        "limits": {"type": "object", "properties": _LIMITS},
        "scene": {"type": "string"},
        **_RETRY,
    },
    required=("name",),
    effect="write",
)
FINISH_RUN = built_in_tool(
    "finish_run",
    "Ends your run and its sub-agents' for good. Call it last.",
    {"reason": {"type": "string"}},
    effect="write",
)
RUN_TOOLS = (RUN_STATUS, HAND_OFF, SAVE_CHECKPOINT, REPORT_USAGE, FORK_RUN, FINISH_RUN)
