from collections import Counter

import pytest

from tests.support.clients import RawClient, at_once, outcome_of
from tests.support.processes import Installation
from tests.support.runs import Caller

pytestmark = pytest.mark.both_databases


def test_a_limit_of_100_admits_100_of_400_from_a_forked_tree_and_counters_survive_a_kill(tmp_path, upstream):
    with Installation(tmp_path) as site:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        key = site.key("boss", "lead", "--orchestrator")
        servers = [site.serve(), site.serve()]
        boss = Caller(servers[0].url, key)

        def tree():
            root = boss.start(limits={"calls": 100})
            children = [root.fork(limits={"calls": 1000}), root.fork()]
            return [root, *children, *(child.fork() for child in children)]

        def outcomes(runs, count):
            def call(index):
                client = RawClient(servers[index % len(servers)].mcp_url, runs[index % len(runs)].token)
                return outcome_of(client.call("notes_echo", text=str(index)))

            return Counter(at_once(count, call))

        assert outcomes(tree(), 400) == {"ok": 100, "budget_exceeded": 300}
        assert len(upstream.calls) == 100

        second = tree()
        usage = f"{second[0].path}usage/"
        assert outcomes(second, 60) == {"ok": 60}
        at_once(8, lambda index: Caller(servers[index % 2].url, key).post(usage, {"model_tokens": 7}, key="once"))
        for server in servers:
            server.kill()
        servers = [site.serve()]
        boss = Caller(servers[0].url, key)
        boss.post(usage, {"model_tokens": 7}, key="once")
        assert outcomes(second, 60) == {"ok": 40, "budget_exceeded": 20}
        used = boss.get(second[0].path)["used"]
        assert (used["calls"], used["model_tokens"], len(upstream.calls)) == (100, 7, 200)
