import pytest

from tests.support.processes import Installation


@pytest.fixture
def site(tmp_path, upstream):
    with Installation(tmp_path, env={"TOOLWEIR_APPROVAL_WAIT": "0"}) as site:
        site.apply({"upstreams": {"notes": {"url": upstream.url}}, "roles": {"lead": {"allow": ["*"]}}})
        site.agent_key = site.key("bot", "lead")
        yield site
