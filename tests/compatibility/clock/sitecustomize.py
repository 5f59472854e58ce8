"""On PYTHONPATH, moves Django's clock by SAMPLE_CLOCK seconds, so that nothing in a sample has expired."""

import os
from datetime import timedelta

from django.utils import timezone

_real, _offset = timezone.now, timedelta(seconds=float(os.environ["SAMPLE_CLOCK"]))
timezone.now = lambda: _real() + _offset
