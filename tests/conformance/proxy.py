"""The suite cannot send a key, and the gateway takes no request without one. This adds it, and changes nothing else."""

import contextlib
import socket
import socketserver
import threading
from urllib.parse import urlsplit


@contextlib.contextmanager
def adding_key(url, key):
    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as gateway, contextlib.suppress(OSError):
                threading.Thread(target=self.answers, args=[gateway], daemon=True).start()
                while head := self.head():
                    lengths = [line[15:] for line in head if line.lower().startswith(b"content-length:")]
                    body = self.rfile.read(int(lengths[0])) if lengths else b""
                    gateway.sendall(b"".join([*head, f"Authorization: Bearer {key}\r\n\r\n".encode(), body]))
                gateway.shutdown(socket.SHUT_RDWR)

        def head(self):
            lines = []
            while (line := self.rfile.readline()).strip():
                lines.append(line)
            return lines

        def answers(self, gateway):
            with contextlib.suppress(OSError):
                while chunk := gateway.recv(65536):
                    self.connection.sendall(chunk)
                self.connection.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}/mcp"
        finally:
            proxy.shutdown()
