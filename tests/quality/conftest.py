from tests.api.conftest import api, api_as  # noqa: F401
from tests.cli.conftest import folder  # noqa: F401
