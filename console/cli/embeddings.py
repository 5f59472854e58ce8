"""The optional embedding models. This is the only command that downloads anything."""

import hashlib
import os
import tempfile
from pathlib import Path

import click

from console.cli.terminal import Failure, say
from registry.selectors.quality.embeddings.sources import ENGLISH, MULTILINGUAL, NO_EXTRA, Download, has_extra


@click.group()
def embeddings() -> None:
    """Manage the models that let the ranker go by meaning."""


@embeddings.command()
@click.option("--multilingual", is_flag=True, help="Also the model for 50 languages (480 MB).")
def fetch(multilingual: bool) -> None:
    """Download the English embedding model (90 MB) into the user's cache. It is used from then on."""
    if not has_extra():
        raise Failure(NO_EXTRA)
    _trust_our_authorities()
    for model in (ENGLISH, MULTILINGUAL) if multilingual else (ENGLISH,):
        try:
            for name, digest in model.digests.items():
                if not _is_intact(model.folder / name, digest):
                    _download(model, name)
        except OSError as error:
            raise Failure(f"The model cannot be saved in {model.folder}: {error}") from error
        say(f"{model.repository} is in {model.folder}.")
    if os.environ.get("TOOLWEIR_EMBEDDINGS", "").strip():
        say("TOOLWEIR_EMBEDDINGS is set, and comes first. Unset it to use what was fetched.")
    else:
        say("Search and selection tests now use what was fetched; delete a model's folder to stop.")


def _trust_our_authorities() -> None:
    """The hub's client takes its proxies from the environment by itself."""
    from registry.upstreams.net import tls

    if tls.authority_file():
        try:
            context = tls.new_context()
        except OSError as error:
            raise Failure(str(error)) from None
        os.environ["HF_HUB_DISABLE_XET"] = "1"  # Its other transport takes no context. It is read at import.
        import httpx2
        from huggingface_hub import get_session, set_client_factory

        hooks = get_session().event_hooks  # They hold the hub's own rules, such as HF_HUB_OFFLINE.
        set_client_factory(
            lambda: httpx2.Client(verify=context, event_hooks=hooks, follow_redirects=True, timeout=None)
        )


def _is_intact(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest


def _download(model: Download, name: str) -> None:
    """Moved into place only once it is checked, so that a running server never loads half a file."""
    from huggingface_hub import hf_hub_download

    (model.folder / name).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.folder) as scratch:
        try:
            path = Path(hf_hub_download(model.repository, name, local_dir=scratch))
        except Exception as error:
            advice = "Check the connection, HTTPS_PROXY and TOOLWEIR_CA_FILE, or set HF_ENDPOINT to a mirror."
            raise Failure(f"{name} of {model.repository} could not be downloaded. {advice}\n{error}") from error
        if not _is_intact(path, model.digests[name]):
            raise Failure(f"{name} of {model.repository} is not the expected file, and was discarded. Try again.")
        path.replace(model.folder / name)
