"""Which database a test runs on.

CI makes two passes: SQLite on the machine's Python, and PostgreSQL on the image's. A test with no marker runs in the
first only. By hand it runs on either.
"""

import os

import pytest

MARKERS = {
    "both_databases": "may go differently on each database, so CI runs it on both",
    "postgres": "needs PostgreSQL, and is skipped on SQLite",
    "sqlite": "needs SQLite, and is skipped on PostgreSQL",
}


def postgres_url():
    url = os.environ.get("DATABASE_URL", "")
    return url if url.startswith("postgres") else ""


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: the test {meaning}")


def pytest_collection_modifyitems(items):
    for item in items:
        needs = {name for name in ("sqlite", "postgres") if item.get_closest_marker(name)}
        if len(needs) == 2:
            raise pytest.UsageError(f"The markers of {item.nodeid} leave it out of both passes.")
        if needs - {"postgres" if postgres_url() else "sqlite"}:
            reason = "runs on SQLite only" if postgres_url() else "needs PostgreSQL: see scripts/with-services"
            item.add_marker(pytest.mark.skip(reason=reason))
