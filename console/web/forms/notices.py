"""Where a notice, such as "Saved", waits for the page that shows it."""

from typing import Any

from django.contrib.messages.storage.base import Message
from django.contrib.messages.storage.session import SessionStorage
from django.http import HttpRequest, HttpResponseBase


def is_htmx(request: HttpRequest) -> bool:
    return request.headers.get("HX-Request") == "true"


class NoticeStorage(SessionStorage):
    """In the session, since a cookie cannot hold a long refusal.

    A poll or a preview may arrive between a form and the page that follows it. So a request that htmx makes reads only
    the notices that it adds itself, and leaves those that wait.
    """

    def _get(self, *args: Any, **kwargs: Any) -> tuple[list[Message] | None, bool]:
        return ([] if is_htmx(self.request) else self._waiting()), True

    def _store(self, messages: list[Message], response: HttpResponseBase, *args: Any, **kwargs: Any) -> list[Message]:
        if is_htmx(self.request):
            if not messages:
                return []
            waiting = self._waiting()
            messages = [*waiting, *(it for it in messages if it not in waiting)]
        super()._store(messages, response)  # type: ignore[misc]
        return []

    def _waiting(self) -> list[Message]:
        return super()._get()[0] or []  # type: ignore[misc]
