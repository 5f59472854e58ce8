"""The product's settings, with a throwaway data folder. Set DATABASE_URL to run the suite on PostgreSQL."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="toolweir-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ["TOOLWEIR_DATA_DIR"] = _folder
# Playwright's synchronous API keeps an event loop running in the test's thread.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"

from console.settings import *  # noqa: E402, F403
from console.settings import DATABASES  # noqa: E402

_database = DATABASES["default"]
if _database["ENGINE"].endswith("sqlite3"):
    # A file, not memory: the server under test has threads and processes of its own.
    _database["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
    # Tests of crashes start real processes, which keep the product's own setting.
    _database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
else:
    _database["TEST"] = {"NAME": f"test_toolweir_{os.getpid()}"}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
APPROVAL_WAIT = 0
# Otherwise each test client indexes every static file.
WHITENOISE_AUTOREFRESH = True
