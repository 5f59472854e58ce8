from tests.api.conftest import api, api_as  # noqa: F401
from tests.support.browser import browser, page  # noqa: F401
