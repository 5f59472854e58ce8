"""Nearness in meaning. Only `sources` may be imported without the embeddings extra."""

import os

# numpy reads this when it is imported. The other cores serve calls.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
