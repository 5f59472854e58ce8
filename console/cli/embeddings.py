"""The optional embedding model. This is the only command that downloads anything."""

import hashlib
import tempfile
from pathlib import Path

import click

from console.cli.terminal import Failure, say
from registry.selectors.quality.embedding_model import DIGESTS, REPOSITORY, has_extra, model_folder


@click.group()
def embeddings() -> None:
    """Manage the model that lets the ranker go by meaning."""


@embeddings.command()
def fetch() -> None:
    """Download the embedding model (90 MB) into the user's cache. It is used from then on."""
    if not has_extra():
        raise Failure("The embeddings extra is not installed. In the checkout, run: pip install '.[embeddings]'")
    folder = model_folder()
    try:
        for name in DIGESTS:
            if not _is_intact(folder / name, name):
                _download(folder, name)
    except OSError as error:
        raise Failure(f"The model cannot be saved in {folder}: {error}") from error
    say(f"{REPOSITORY} is in {folder}. Search and selection tests now use it; delete that folder to stop.")


def _is_intact(path: Path, name: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == DIGESTS[name]


def _download(folder: Path, name: str) -> None:
    """Moved into place only once it is checked, so that a running server never loads half a file."""
    from huggingface_hub import hf_hub_download

    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            path = Path(hf_hub_download(REPOSITORY, name, local_dir=scratch))
        except Exception as error:
            advice = "Check the connection, or set HF_ENDPOINT to a mirror."
            raise Failure(f"{name} of {REPOSITORY} could not be downloaded. {advice}\n{error}") from error
        if not _is_intact(path, name):
            raise Failure(f"{name} of {REPOSITORY} is not the expected file, and was discarded. Try again.")
        path.replace(folder / name)
