"""Where embeddings come from: the fetched models, a folder, or an endpoint. Nothing here loads or downloads one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_cache_path

NO_EXTRA = "The embeddings extra is not installed. In the checkout, run: pip install '.[embeddings]'"


class Unusable(Exception):
    """Why no embeddings can be had, in words for the operator."""


@dataclass(frozen=True)
class Download:
    repository: str
    digests: Mapping[str, str]
    """SHA-256 of each file."""

    @property
    def folder(self) -> Path:
        return user_cache_path("toolweir") / self.repository.partition("/")[2]

    @property
    def is_fetched(self) -> bool:
        return all((self.folder / name).is_file() for name in self.digests)


ENGLISH = Download(
    "Xenova/all-MiniLM-L6-v2",
    {
        "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    },
)
MULTILINGUAL = Download(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    {
        "config.json": "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    },
)


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str
    key: str = field(repr=False)


@dataclass(frozen=True)
class Source:
    general: Path | Endpoint
    english: Path | None = None
    """A better model for where both the tools and the request are in English."""


def has_extra() -> bool:
    return all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))


def chosen_source() -> Source | None:
    """Read here and not in the settings, because `toolweir eval --catalog` runs without them."""
    choice, url, key = (os.environ.get(f"TOOLWEIR_EMBEDDINGS{part}", "").strip() for part in ("", "_URL", "_KEY"))
    if choice.lower() == "off":
        return None
    if choice.lower().startswith("openai:"):
        base = url.rstrip("/").removesuffix("/embeddings") or "https://api.openai.com"
        try:
            base += "" if urlsplit(base).path else "/v1"
        except ValueError:
            base = url  # It is refused, with the reason, when it is first used.
        return Source(Endpoint(choice.partition(":")[2].strip(), f"{base}/embeddings", key))
    if choice:
        return Source(Path(os.path.expanduser(choice)).absolute())  # noqa: PTH111 (Path's raises for an unknown user)
    fetched = [it.folder for it in (MULTILINGUAL, ENGLISH) if it.is_fetched]
    return Source(*fetched) if fetched and has_extra() else None
