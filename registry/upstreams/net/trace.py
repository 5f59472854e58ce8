"""The W3C trace context that the present call hands on to its upstream."""

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

TRACE: ContextVar[Mapping[str, str]] = ContextVar("trace", default=MappingProxyType({}))
TRACED_METHODS = frozenset({"tools/call", "resources/read", "prompts/get", "completion/complete"})
"""A connection's own requests inherit the context of whichever call opened it, and must not pass for part of it."""
