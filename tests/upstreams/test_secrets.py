from django.contrib.auth.models import User
from django.test import Client

from registry.models import AuditEntry
from registry.policy.config.export import write_config
from registry.selectors.releases.draft import live_snapshot
from registry.selectors.upstreams.status import upstream_secrets
from registry.services.upstreams.targets import target_of
from tests.support.policy import connect, publish
from tests.support.upstreams.fake import stdio_command

RANDOM = "hunter5q7Zr2LmX9vB4nK1p"


def test_no_literal_secret_of_an_upstream_is_shown_to_anyone_or_exported(api, upstream):
    # It fails and prints its arguments, as many servers do.
    python = stdio_command()[0]
    command = [python, "-c", "import sys; sys.exit(str(sys.argv))", "--api-key", "hunter1", "db://app:hunter2@db/app"]
    assert "--api-key" in connect("child", command=command, env={"ANY": "hunter3"}).error_detail
    connect("remote", url=f"{upstream.url}/{RANDOM}?k=hunter6", headers={"X-Key": "hunter4"})
    admin = Client()
    admin.force_login(User.objects.get())
    shown = [str(api.get("draft/")), admin.get("/publish/").text]
    publish()

    shown += [str(api.get(address)) for address in ("upstreams/", "releases/1/diff/", "audit/", "overview/")]
    urls = [
        "/",
        "/releases/1/",
        *(f"/upstreams/{name}/{page}" for name in ("child", "remote") for page in ("", "edit/")),
    ]
    urls += [f"/audit/?entry={pk}" for pk in AuditEntry.objects.values_list("pk", flat=True)]
    responses = [admin.get(url) for url in urls]
    assert {response.status_code for response in responses} == {200}
    shown += [*(response.text for response in responses), write_config(live_snapshot())]
    assert [text for text in shown if "hunter" in text] == []
    assert list(target_of("child", live_snapshot().upstreams["child"], upstream_secrets()).command) == command
