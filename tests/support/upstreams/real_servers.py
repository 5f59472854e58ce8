"""Command lines of the real third-party MCP servers, and the Inspector, that `make test` installs into .tools/."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[3] / ".tools"
_HERE = Path(__file__).parent
_NODE_PROGRAMS = TOOLS / "node-servers" / "node_modules" / ".bin"
_PYTHON_PROGRAMS = TOOLS / "python-servers" / "bin"


def unavailable(reason):
    """Skips the test on a developer's machine. In CI, which installs everything, fails it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def filesystem(folder):
    return _node_program("mcp-server-filesystem", str(folder))


def postgres(url):
    return _node_program("mcp-server-postgres", url)


def memory():
    """Set MEMORY_FILE_PATH in its environment, or it keeps its graph beside its own code."""
    return _node_program("mcp-server-memory")


def everything(transport="stdio"):
    """The transports `sse` and `streamableHttp` listen on the PORT in its environment."""
    return _node_program("mcp-server-everything", transport)


def git(repository=None):
    """With no repository, it works on whichever a call names."""
    if not shutil.which("git"):
        unavailable("The git server needs git.")
    return [_installed(_PYTHON_PROGRAMS / "mcp-server-git"), *(["--repository", str(repository)] if repository else [])]


def time():
    return [_installed(_PYTHON_PROGRAMS / "mcp-server-time"), "--local-timezone", "UTC"]


def inspector():
    """Set MCP_INSPECTOR_SECRET_STORE=memory in its environment, to keep it out of the user's keychain."""
    return _node_program("mcp-inspector", "--cli", version=(22, 19))


def protected():
    """The TypeScript SDK's example of a server behind OAuth. It listens on MCP_PORT and MCP_AUTH_PORT."""
    example = "@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js"
    return on_loopback(_node_program(f"../{example}", "--oauth", "--oauth-strict"))


def openid_provider(port, clients):
    node, entry = _node_program("../oidc-provider/lib/index.js", version=(22, 0))
    return [node, str(_HERE / "openid_provider.mjs"), entry, str(port), clients]


def on_loopback(command):
    """For a Node.js server that would listen on every interface."""
    return [command[0], "--require", str(_HERE / "loopback.cjs"), *command[1:]]


def frameworks():
    """A Python that has LangGraph and the OpenAI Agents SDK, and no Django."""
    _installed(TOOLS / "frameworks" / "installed")
    return [str(TOOLS / "frameworks" / "bin" / "python")]


def conformance():
    return _node_program("conformance", "server", version=(22, 0))


def _node_program(name, *arguments, version=(18, 0)):
    node, found = _node()
    if found < version:
        unavailable(f"{name} needs Node.js {version[0]}.{version[1]} or later.")
    return [node, _installed(Path(os.path.normpath(_NODE_PROGRAMS / name))), *arguments]


@functools.cache
def _node():
    node = shutil.which("node", path=TOOLS / "node" / "bin") or shutil.which("node")
    if not node:
        return None, (0, 0)
    version = subprocess.run([node, "--version"], capture_output=True, text=True, check=True).stdout
    return node, tuple(int(part) for part in version.lstrip("v").split(".")[:2])


def _installed(program):
    if not program.exists():
        unavailable(f"{program.name} is not installed. `make test` installs it.")
    return str(program.resolve())
