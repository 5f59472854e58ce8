"""The whole product on a thread of the test process, on a loopback port and the test database."""

import socket
import threading

import uvicorn

from tests.support.clients import RawClient
from tests.support.upstreams.fake import wait_until


class Server:
    _running = 0

    def __init__(self):
        from console.asgi import Application

        self.application = Application(runs_jobs=False)
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.mcp_url = f"{self.url}/mcp"
        config = uvicorn.Config(
            self.application, lifespan="on", log_config=None, ws="none", timeout_graceful_shutdown=3
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def __enter__(self):
        # Two uvloops in one process cannot start children at the same moment.
        self._server.config.loop = "asyncio" if Server._running else "auto"
        Server._running += 1
        self._thread.start()
        wait_until(lambda: self._server.started)
        return self

    def __exit__(self, *exception):
        Server._running -= 1
        runtime = self.application.endpoint.runtime
        runtime.loop.call_soon_threadsafe(runtime.stop_holding)
        self._server.should_exit = True
        self._thread.join(120)
        assert not self._thread.is_alive(), "the server did not shut down"

    def client(self, key, *, scene=None, **options):
        return RawClient(f"{self.mcp_url}/{scene}" if scene else self.mcp_url, key, **options)
