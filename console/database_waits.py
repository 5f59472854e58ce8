"""A request that the database keeps waiting, or cannot serve, ends in a 503."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error, OperationalError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from registry.calllog.patience import Patience
from registry.calllog.sql import is_busy

WAIT_SECONDS = 10.0
_UNAVAILABLE = "The database is not answering. If you were making a change, check whether it was made, and try again."


class DatabaseWaits:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with Patience(WAIT_SECONDS) as patience:
            if connection.vendor == "sqlite":
                with connection.execute_wrapper(_SqliteWaits(patience)):
                    response = self._get_response(request)
            else:
                response = self._get_response(request)
        # By now Django has made a 500 of the error, whether a view or another middleware met it.
        return _unavailable(request) if patience.ran_out and response.status_code == 500 else response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        is_gone = isinstance(error, OperationalError) and not (connection.connection and connection.is_usable())
        return _unavailable(request) if is_gone or is_busy(error) else None


class _SqliteWaits:
    """SQLite waits only for its write lock. Each request has a connection of its own, so the setting ends with it."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._is_set = False

    def __call__(self, execute: Callable[..., Any], *statement: Any) -> Any:
        if not self._is_set:
            self._is_set = True
            _wait_at_most(self._patience.seconds)
        try:
            return execute(*statement)
        except OperationalError as error:
            if is_busy(error):
                self._patience.ran_out = True
                _wait_at_most(0)
            raise


def _wait_at_most(seconds: float) -> None:
    with suppress(Error), connection.wrap_database_errors:
        connection.connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")


def _unavailable(request: HttpRequest) -> HttpResponse:
    headers = {"retry-after": "2"}
    if "text/html" in request.headers.get("accept", ""):
        return HttpResponse(render_to_string("503.html", {"message": _UNAVAILABLE}), status=503, headers=headers)
    return JsonResponse({"detail": _UNAVAILABLE}, status=503, headers=headers)
