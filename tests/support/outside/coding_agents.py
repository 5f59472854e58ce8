"""Claude Code, Codex and Gemini CLI, set up with the text that the console gives for them.

Each gets an empty home, a made-up API key and none of the caller's environment.
"""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.support.upstreams.real_servers import TOOLS

PROMPT = "Use the tool."
_KEY = "made-up-key"


def isolated(programs, home, model, **env):
    """A function that runs one of the programs, and gives its output."""
    node = shutil.which("node", path=f"{TOOLS / 'node' / 'bin'}:{os.environ['PATH']}")
    env |= {"HOME": str(home), "TMPDIR": str(home), "PATH": f"{programs}:{Path(node).parent}:/usr/bin:/bin"}
    env |= {"HTTP_PROXY": model.url, "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1", "DO_NOT_TRACK": "1"}
    (home / "work").mkdir(parents=True)

    def run(*command):
        options = {"env": env, "cwd": home / "work", "stdin": subprocess.DEVNULL, "text": True, "timeout": 170}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def claude_code(programs, home, model, setting):
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}
    # By default a model sees only names, and must search for a definition.
    env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": _KEY, "ENABLE_TOOL_SEARCH": "false"}
    run = isolated(programs, home, model, **env, **quiet)
    run(*shlex.split(setting))
    return run("claude", "--print", PROMPT, "--allowedTools", "mcp__toolweir")


def codex(programs, home, model, setting):
    run = isolated(programs, home, model, STAND_IN_KEY=_KEY)
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(f"""
model = "stand-in"
model_provider = "stand-in"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
model_providers.stand-in = {{ name = "Stand-in", base_url = "{model.url}/v1", env_key = "STAND_IN_KEY" }}
{setting}
""")
    return run("codex", "exec", "--skip-git-repo-check", PROMPT)


def gemini_cli(programs, home, model, setting):
    env = {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": _KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    run = isolated(programs, home, model, **env)
    settings = json.loads(setting) | {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    settings["mcpServers"]["toolweir"]["trust"] = True  # Nobody is there to confirm the call.
    (home / ".gemini").mkdir()
    (home / ".gemini" / "settings.json").write_text(json.dumps(settings))
    return run("gemini", "--model", "gemini-2.5-flash", "--prompt", PROMPT)


AGENTS = {"Claude Code": claude_code, "Codex": codex, "Gemini CLI": gemini_cli}
