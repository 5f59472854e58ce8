import pytest

from tests.support.upstreams.fake import FakeUpstream
from tests.support.upstreams.kit import RecordingPool


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["modern", "legacy", "sse"])
def upstream(request):
    with FakeUpstream(era=request.param) as server:
        yield server


@pytest.fixture
def modern():
    with FakeUpstream(era="modern") as server:
        yield server


@pytest.fixture
def legacy():
    with FakeUpstream(era="legacy") as server:
        yield server


@pytest.fixture
async def pool():
    async with RecordingPool() as running:
        yield running
