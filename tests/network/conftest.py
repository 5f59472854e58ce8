"""Real proxies on loopback, each started by the test that needs it, and a private certificate authority."""

import os
import shutil
import socket
import ssl
import subprocess
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.upstreams.fake import FakeUpstream, wait_until
from tests.support.upstreams.real_servers import unavailable


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def programs():
    """`start(port, command, settings)` runs it with the file's path last."""
    started = []
    # Not under pytest's folder, which the unprivileged user of a program that refuses root could not read.
    folder = Path(tempfile.mkdtemp(prefix="toolweir-network-"))
    folder.chmod(0o755)

    def start(port, command, settings, *, refuses_root=False):
        program = shutil.which(command[0], path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            unavailable(f"{command[0]} is not installed")
        path, log = folder / f"{port}.conf", folder / f"{port}.log"
        path.write_text(settings)
        user = "nobody" if refuses_root and os.geteuid() == 0 else None
        with log.open("ab") as output:
            process = subprocess.Popen([program, *command[1:], path], stdout=output, stderr=output, user=user)
        started.append(process)

        def listens():
            assert process.poll() is None, log.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        wait_until(listens)

    yield SimpleNamespace(start=start, folder=folder)
    for process in started:
        process.terminate()
    for process in started:
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        process.kill()
        process.wait()
    shutil.rmtree(folder)


@pytest.fixture
def nginx(programs):
    def start(port, servers):
        folder = programs.folder
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        main = f"daemon off; master_process off; pid {folder}/{port}.pid; events {{}}"
        settings = f"{main} http {{ access_log off; {paths} {servers} }}"
        programs.start(port, ["nginx", "-e", "stderr", "-c"], settings)

    return start


@pytest.fixture
def authority(tmp_path):
    """As companies make them with openssl's defaults: no keyUsage. It has signed for localhost."""
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    own_key, server_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    own, server = (x509.Name.from_rfc4514_string(f"CN={it}") for it in ("Sample authority", "localhost"))

    def signed(name, key, extension):
        period = (now - timedelta(days=1), now + timedelta(days=1))
        builder = x509.CertificateBuilder(own, name, key.public_key(), x509.random_serial_number(), *period)
        return builder.add_extension(extension, critical=False).sign(own_key, hashes.SHA256())

    root = signed(own, own_key, x509.BasicConstraints(ca=True, path_length=None))
    leaf = signed(server, server_key, x509.SubjectAlternativeName([x509.DNSName("localhost")]))
    it = SimpleNamespace(file=tmp_path / "authority.pem", server_file=tmp_path / "server.pem", certificate=root)
    it.file.write_bytes(root.public_bytes(pem))
    secret = server_key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    it.server_file.write_bytes(leaf.public_bytes(pem) + secret)
    it.serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    it.serving.load_cert_chain(it.server_file)
    return it


@pytest.fixture
def secure(authority):
    """An upstream at `address`, under the private authority."""
    with FakeUpstream() as it:
        it._server.socket = authority.serving.wrap_socket(it._server.socket, server_side=True)
        it.address = f"https://localhost:{it.port}/mcp"
        yield it
