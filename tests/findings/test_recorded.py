import pytest

from registry.policy.findings.reading import read_calls
from registry.policy.findings.types import Kind
from tests.findings.recordings import FOLDER, recordings
from tests.findings.replaying import proven


def score(folder):
    """A finding counts as right only if it names the list tool that the label does."""
    right, false, missed, unproven = [], [], [], []
    for session in recordings(folder):
        signs = [sign for sign in read_calls(session.calls).signs if sign.kind == Kind.N_PLUS_ONE]
        if session.is_n_plus_one and any(sign.tools[0] == f"s/{session.list_tool}" for sign in signs):
            right.append(session.name)
            if not (replay := proven(session.calls)).edits:
                unproven.append(f"{session.name}: {replay.problem}")
        else:
            false += [session.name] * bool(signs)
            missed += [session.name] * session.is_n_plus_one
    print(f"\nPrecision {len(right)}/{len(right + false)}, recall {len(right)}/{len(right + missed)}, ", end="")
    print(f"verified {len(right) - len(unproven)}/{len(right)}\n{false=}\n{missed=}\n{unproven=}")
    return right, false, missed, unproven


@pytest.mark.parametrize("part", ["tuning", "held-out"])
def test_sessions_of_real_servers_are_diagnosed_and_given_a_proven_fix(part):
    right, *wrong = score(FOLDER / part)
    assert len(right) >= 10 and wrong == [[], [], []]
