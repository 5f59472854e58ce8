"""An orchestrator's side of the run routes, over real HTTP."""

import json

import httpx2

from tests.support.clients import RawClient

_http = httpx2.Client(timeout=60, trust_env=False, limits=httpx2.Limits(max_connections=None))


class Caller:
    """Anyone with a bearer credential. `post` and `get` check the status: any 2xx unless `expect` is given."""

    def __init__(self, url, token):
        self.url, self.token = url, token

    def send(self, method, path, body=None, *, key=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        headers |= {} if key is None else {"Idempotency-Key": key}
        content = body if isinstance(body, str | None) else json.dumps(body)
        return _http.request(method, f"{self.url}/api/v1/{path}", headers=headers, content=content)

    def post(self, path, body=None, *, expect=None, key=None, method="POST"):
        response = self.send(method, path, body, key=key)
        assert response.status_code == expect if expect else response.is_success, (body, response.text)
        return response.json()

    def get(self, path, *, expect=None):
        return self.post(path, expect=expect, method="GET")

    def start(self, **body):
        return RunClient(self.url, self.post("runs/", {"name": "chain", **body}, expect=201))


class RunClient(Caller):
    def __init__(self, url, started):
        super().__init__(url, started["token"])
        self.id, self.path, self.started = started["id"], f"runs/{started['id']}/", started
        self.mcp = RawClient(f"{url}/mcp", self.token)

    def fork(self, **body):
        return RunClient(self.url, self.post(f"{self.path}children/", {"name": "child", **body}, expect=201))

    def now(self, query=""):
        return self.get(self.path + query)

    def use(self, **usage):
        return self.post(f"{self.path}usage/", usage)

    def hand_off(self, action, params, sender="a", receiver="b", **options):
        body = {"from": sender, "to": receiver, "action": action, "params": params}
        return self.post(f"{self.path}handoffs/", body, **options)

    def clarify(self, parameter="region", question="Which one?"):
        return self.hand_off("clarify", {"parameter": parameter, "question": question})

    def checkpoint(self, name, state):
        return self.post(f"{self.path}checkpoints/", {"name": name, "state": state})

    def echo(self, text="x"):
        return self.mcp.call("notes_echo", text=str(text))
