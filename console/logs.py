"""The process's log, as text for a person or as one JSON object on each line."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def logging_settings(form: str) -> dict[str, Any]:
    formatters = {"text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}, "json": {"()": JsonFormatter}}
    if form not in formatters:
        raise ImproperlyConfigured(f"TOOLWEIR_LOG_FORMAT is {form!r}. Set it to text or json.")
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": formatters,
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": form}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "django.request": {"level": "ERROR"},
            "toolweir.calls": {"level": "INFO" if form == "json" else "WARNING"},
        },
    }
