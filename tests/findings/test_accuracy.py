from collections import Counter

from registry.models import Sighting
from registry.services.findings.analysis import analyze_now
from tests.findings import innocent_sessions, wasteful_sessions  # noqa: F401
from tests.findings.scripts import SCRIPTS
from tests.support.policy import OPERATOR, connect, key_for, person, publish, put


def record(server, upstream):
    """Each script has an upstream of its own, so that its findings are its own."""
    put("roles", "all", allow=["*"])
    for number, script in enumerate(SCRIPTS):
        upstream.tools = list(script.tools.values())
        connect(f"s{number}", upstream)
    publish()
    key = key_for("all", username=person(None, "sample-kim", email="sample-kim@example.com").username)
    for number, script in enumerate(SCRIPTS):
        client = server.client(key, headers={"X-Toolweir-Session": script.name})
        for name, arguments, result in script.calls:
            upstream.handlers[name] = lambda call, result=result: result
            client.call(f"s{number}_{name.replace('.', '_')}", **arguments)


def test_precision_and_recall_on_the_model_labelled_sessions(server, upstream):
    record(server, upstream)
    analyze_now(actor=OPERATOR)
    found = set(Sighting.objects.filter(finding__is_proven=True).values_list("session__label", "finding__kind"))
    wanted = {(script.name, label) for script in SCRIPTS for label in script.labels}
    right = len(found & wanted)
    print(f"{len(SCRIPTS)} sessions, {Counter(kind for _, kind in wanted)}: {right} right of {len(found)} found")
    print(f"false: {sorted(found - wanted)}\nmissed: {sorted(wanted - found)}")
    assert sum(not script.labels for script in SCRIPTS) >= 20
    assert right / len(found) >= 0.9, sorted(found - wanted)
    assert right / len(wanted) >= 0.9, sorted(wanted - found)
