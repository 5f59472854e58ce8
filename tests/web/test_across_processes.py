import re
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.clients import at_once
from tests.support.pages import fields
from tests.support.processes import Installation

pytestmark = pytest.mark.both_databases


def test_one_form_sent_to_two_processes_at_once_makes_one_token(tmp_path):
    with Installation(tmp_path) as site, httpx2.Client(trust_env=False, timeout=60) as browser:
        rest = {"Authorization": f"Bearer {site.token('sample-admin', 'admin')}"}
        urls = [site.serve().url, site.serve().url]
        link = browser.post(f"{urls[0]}/api/v1/users/sample-admin/link/", headers=rest, json={}).json()["url"]
        link = urls[0] + urlsplit(link).path
        browser.post(link, data=fields(browser.get(link)))
        form = fields(browser.get(f"{urls[0]}/account/")) | {"label": "Sent eight times"}

        pages = at_once(8, lambda index: browser.post(f"{urls[index % 2]}/account/tokens/", data=form))

        assert len({re.search(r"\btw\w_[\w-]{40,}", page.text)[0] for page in pages}) == 1
        assert browser.get(f"{urls[1]}/account/").text.count(">Sent eight times<") == 1
