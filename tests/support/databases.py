"""Which database a test runs on. With no marker it runs on both, which is always safe.

CI makes two passes: SQLite on the machine's Python, and PostgreSQL on the image's.
"""

import os

import pytest

MARKERS = {
    "sqlite": "is about SQLite, and is skipped on PostgreSQL",
    "postgres": "is about PostgreSQL, and is skipped on SQLite",
    "any_database": "is slow, and no database can affect it, so CI leaves it out of the PostgreSQL pass",
}


def postgres_url():
    url = os.environ.get("DATABASE_URL", "")
    return url if url.startswith("postgres") else ""


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: the test {meaning}")


@pytest.hookimpl(tryfirst=True)  # Before -m selects.
def pytest_collection_modifyitems(items):
    for item in items:
        needs = {name for name in ("sqlite", "postgres") if item.get_closest_marker(name)}
        if "browser" in item.fixturenames and not needs:
            item.add_marker("any_database")
        if "postgres" in needs and ("sqlite" in needs or item.get_closest_marker("any_database")):
            raise pytest.UsageError(f"The markers of {item.nodeid} leave it out of both passes.")
        if needs - {"postgres" if postgres_url() else "sqlite"}:
            reason = "runs on SQLite only" if postgres_url() else "needs PostgreSQL: see scripts/with-services"
            item.add_marker(pytest.mark.skip(reason=reason))
