from tests.api.conftest import api, api_as, catalog  # noqa: F401
from tests.support.clock import clock  # noqa: F401
