"""HTTP below the level of a client: probes, and requests that are sent or read only in part."""

import socket
from urllib.parse import urlsplit

import httpx2


def fetch(server, path, token="", *, method="GET", headers=None, **options):
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    return httpx2.request(method, f"{server.url}{path}", headers=headers, trust_env=False, timeout=60, **options)


def post_without_reading(url, content, headers, *, length=None):
    """The open socket. With `length`, it announces more than it sends."""
    parts = urlsplit(url)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect((parts.hostname, parts.port))
    lines = {"Host": parts.netloc, "Content-Length": length or len(content), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    connection.sendall(f"POST {parts.path} HTTP/1.1\r\n{head}\r\n{content}".encode())
    return connection


def status_of(connection):
    with connection:
        return int(connection.recv(64).split()[1])
