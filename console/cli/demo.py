"""Serves a sample set-up that keeps apart from any real one."""

import os
import shutil
import sys
import traceback
from functools import partial
from pathlib import Path

import click
from platformdirs import user_data_path

from console.cli.database import open_database
from console.cli.serve import run_server
from console.cli.terminal import Failure, note, say, warn

_MARK = ".toolweir-demo"
_OF_A_REAL_INSTALLATION = (
    "DATABASE_URL",
    "CELERY_BROKER_URL",
    "TOOLWEIR_PUBLIC_URL",
    "TOOLWEIR_SSO_URL",
    "TOOLWEIR_SECRET_KEY",
    "TOOLWEIR_ENCRYPTION_KEYS",
)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option("--reset", is_flag=True, help="Delete the demo's data, and start from the sample again.")
def demo(port: int, reset: bool) -> None:
    """Serve a sample upstream, roles and traffic, from a data folder of their own."""
    base = os.environ.get("TOOLWEIR_DATA_DIR", "").strip() or user_data_path("toolweir")
    folder = Path(base).expanduser().resolve() / "demo"
    for name in _OF_A_REAL_INSTALLATION:
        os.environ.pop(name, None)
    os.environ["TOOLWEIR_DATA_DIR"] = str(folder)
    # The sample tracker runs on this Python.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    run_server("127.0.0.1", port, 1, prepare=partial(_prepare, folder, reset), on_ready=partial(_open, folder))


def _prepare(folder: Path, reset: bool) -> None:
    _claim(folder, reset)
    open_database()
    from console.sample.setup import is_set_up, set_up

    if not is_set_up():
        note("Connecting the sample tracker, and letting the sample agents work...")
        set_up(folder)


def _claim(folder: Path, reset: bool) -> None:
    """Only a folder that the demo made is ever filled with samples, or deleted."""
    fix = "Set TOOLWEIR_DATA_DIR to another folder."
    try:
        if not (folder / _MARK).exists() and any(folder.glob("*")):
            raise Failure(f"{folder} holds files that are not the demo's. {fix}", 2)
        if reset and folder.exists():
            shutil.rmtree(folder)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / _MARK).touch()
    except OSError as error:
        raise Failure(f"The demo's folder {folder} cannot be used ({error.strerror}). {fix}", 2) from error


def _open(folder: Path) -> None:
    from django.conf import settings

    from console.client_settings import client_settings
    from console.sample.setup import client_key, sign_in_token
    from console.sample.stage import Stage
    from console.sample.stories.approvals import attend
    from console.sample.stories.playing import play_new_stories

    url = settings.PUBLIC_URL
    stage = Stage(url, folder)
    stage.wake_console()
    play_new_stories(stage, on_start=lambda story: note(f"  playing: {story}"), on_failure=_report)
    attend(stage)
    key = client_key(folder)
    setting = client_settings(f"{url}/mcp", key)[0]
    say(f"""
Toolweir is running, with sample data.

Open the console. This link signs you in once; each start prints a new one.
  {url}/sign-in/{sign_in_token()}/

Connect {setting.client}, as the role contributor:
  {setting.text}

Any other MCP client needs these two:
  URL:     {url}/mcp
  Header:  Authorization: Bearer {key}

What you change is kept in {folder}; --reset starts again. Stop with Ctrl+C.""")


def _report(story: str, error: Exception) -> None:
    warn(f"The sample story {story!r} was cut short.\n{''.join(traceback.format_exception(error))}")
