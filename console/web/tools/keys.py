"""A tool's key in an address. The upstream chooses the name, so it may hold any character."""

from django.urls import register_converter


class ToolKeyConverter:
    """Browsers and proxies collapse empty, `.` and `..` segments, escaped or not, so these get a `~` before them."""

    regex = r"[\s\S]+"

    def to_python(self, value: str) -> str:
        return "/".join(part.removeprefix("~") for part in value.split("/"))

    def to_url(self, value: str) -> str:
        parts = str(value).split("/")
        return "/".join(f"~{part}" if part in {"", ".", ".."} or part.startswith("~") else part for part in parts)


register_converter(ToolKeyConverter, "tool_key")
KEY = "<tool_key:key>"
