"""A modern call that needs input is sent again with the answers. Its `requestState` is ours, sealed for one call."""

import json
import re
import time
from dataclasses import asdict

from mcp_types import INVALID_PARAMS

from registry.encryption import decrypt, encrypt
from registry.gateway.attempt import Attempt, ProtocolRefusal, Round
from registry.gateway.runtime.targets import owner_of
from registry.models import Outcome
from registry.policy.text.jsontext import Json, digest
from registry.policy.upstreams.relays import ANSWER_SECONDS

# Base64 decoders skip what they do not know, so an altered token could otherwise still open.
_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_START_AGAIN = "Send the request again without requestState."
NOT_ANSWERS = "inputResponses is an object that holds an object for each input request."


def are_answers(sent: object) -> bool:
    """Or none were sent."""
    return sent is None or (isinstance(sent, dict) and all(type(it) is dict for it in sent.values()))


def question(attempt: Attempt, requests: Json, *, state: str | None = None, parked: str | None = None) -> Json:
    assert attempt.call_id
    this = Round(attempt.call_id, time.time() + ANSWER_SECONDS, state, parked)
    sealed = encrypt({_binding(attempt): json.dumps(asdict(this))}).rstrip("=")
    return {"resultType": "input_required", **({"inputRequests": requests} if requests else {}), "requestState": sealed}


def resume(attempt: Attempt) -> None:
    """Comes before the gate, so that a state that is of no use costs no approval."""
    client = attempt.client
    if client is None:
        return
    answers, sealed = client.sent("inputResponses"), client.sent("requestState")
    if not are_answers(answers):
        raise _invalid(NOT_ANSWERS)
    if sealed is None:
        return
    is_token = isinstance(sealed, str) and _TOKEN.fullmatch(sealed)
    text = decrypt(sealed + "=" * (-len(sealed) % 4)).get(_binding(attempt)) if is_token else None
    if text is None:
        raise _invalid(f"This requestState was not issued to you for this request. {_START_AGAIN}")
    earlier = attempt.resumes = Round(**json.loads(text))
    if earlier.expires < time.time():
        raise _invalid(f"This requestState has expired. {_START_AGAIN}")
    if earlier.parked and earlier.parked not in client.pending.parked:
        raise lost()
    attempt.is_the_agents_own = False  # The same arguments again are no sign of a loop here.


def lost() -> ProtocolRefusal:
    return _invalid(
        "The call that this requestState continues is no longer waiting here: it ended, or another process holds it. "
        "Check what it did before you start it again."
    )


def _binding(attempt: Attempt) -> str:
    assert attempt.served
    caller, tool = attempt.caller, attempt.served.tool
    upstream = attempt.live.snapshot.upstreams.get(tool.upstream)
    server = upstream and upstream.address
    return digest(
        [owner_of(caller), caller.run_id, tool.key, server, attempt.name, attempt.arguments, attempt.supplied]
    )


def _invalid(message: str) -> ProtocolRefusal:
    return ProtocolRefusal(Outcome.INVALID_ARGUMENTS, message, code=INVALID_PARAMS)
