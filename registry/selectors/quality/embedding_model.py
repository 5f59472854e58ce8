"""The optional embedding model: where it is kept, and whether it can be used. Nothing here downloads it."""

from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENIZER, WEIGHTS = "tokenizer.json", "onnx/model.onnx"
DIGESTS = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
}
"""SHA-256 of each file."""


def model_folder() -> Path:
    return user_cache_path("toolweir") / REPOSITORY.partition("/")[2]


def has_extra() -> bool:
    return all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))


def is_available() -> bool:
    return all((model_folder() / name).is_file() for name in DIGESTS) and has_extra()
