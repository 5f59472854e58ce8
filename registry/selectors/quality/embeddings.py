"""Nearness in meaning, from the local model. Import this only when `embedding_model.is_available()`."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from registry.policy.quality.ranking import Document, Similarity
from registry.policy.text.jsontext import storable
from registry.policy.text.words import words_of
from registry.selectors.quality.embedding_model import TOKENIZER, WEIGHTS

Vector = NDArray[np.float32]


@cache
def _model(folder: Path) -> tuple[Any, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The other cores serve calls.
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.padding = None
    return tokenizer.compile(), onnxruntime.InferenceSession(folder / WEIGHTS, options, ["CPUExecutionProvider"])


def _unit(vector: Vector) -> Vector:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


def _embed(folder: Path, text: str) -> Vector:
    tokenizer, session = _model(folder)
    ids = np.array([tokenizer.encode(storable(text)).ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return _unit(session.run(None, inputs)[0][0].mean(axis=0))


@lru_cache(maxsize=20_000)
def _centre(folder: Path, document: Document) -> Vector:
    """The tool's own words count twice beside each example."""
    own = _embed(folder, f"{' '.join(words_of(document.name))}: {document.text}")
    return _unit(2 * own + sum(_embed(folder, example) for example in document.examples))


def similarity_to(documents: Sequence[Document], folder: Path) -> Similarity:
    centres = np.stack([_centre(folder, document) for document in documents])
    return lambda request: list(map(float, centres @ _embed(folder, request)))
