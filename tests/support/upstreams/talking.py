"""For tests of what lies beyond tools: a published `Library`, and a client's stream of notifications."""

import contextlib
import json
import queue
import threading

import httpx2

from registry.selectors.releases.draft import draft_snapshot
from registry.services.upstreams.editing import save_upstream
from tests.support.clients import LEGACY, MODERN
from tests.support.policy import OPERATOR, connect, publish, put

ERAS = [MODERN, LEGACY]


def serve(library=None, name="docs", **settings):
    connect(name, library, **settings)
    put("roles", "reader", allow=["*:read"])
    put("roles", "lead", allow=["*"])
    publish()


def change(name="docs", **settings):
    save_upstream(actor=OPERATOR, name=name, body=draft_snapshot().require("upstreams", name) | settings)


@contextlib.contextmanager
def streaming(method, url, **options):
    """Gives a function that waits for the response's next message."""
    heard = queue.Queue()

    def read(response):
        with contextlib.suppress(httpx2.HTTPError, httpx2.StreamError):
            for line in response.iter_lines():
                if line.startswith(("data:", "{")):
                    heard.put(json.loads(line.removeprefix("data:")))

    with httpx2.Client(timeout=60, trust_env=False) as http, http.stream(method, url, **options) as response:
        threading.Thread(target=read, args=[response], daemon=True).start()
        try:
            yield lambda: heard.get(timeout=120)
        finally:
            with contextlib.suppress(OSError):  # Closing alone would wait for the reading thread.
                response.extensions["network_stream"].get_extra_info("socket").shutdown(2)


@contextlib.contextmanager
def listening(client, *uris):
    """In the client's era: hears of changed lists of resources and prompts, and of these resources."""
    if client.era == MODERN:
        wanted = {"resourcesListChanged": True, "promptsListChanged": True, "resourceSubscriptions": uris}
        with streaming(
            "POST", client.url, **client.envelope("subscriptions/listen", {"notifications": wanted})
        ) as hear:
            yield hear, hear()["params"]["notifications"].get("resourceSubscriptions", [])
    else:
        client.initialize()
        agreed = [uri for uri in uris if "result" in client.rpc("resources/subscribe", {"uri": uri})]
        with streaming("GET", client.url, headers=client.envelope("ping")["headers"]) as hear:
            yield hear, agreed
            client.rpc("resources/unsubscribe", {"uri": next(iter(uris), "")})
