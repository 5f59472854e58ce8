"""The local servers that the operator has approved. The list is read at each use, so it can change while we run."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from registry.policy.errors import Invalid, NotFound
from registry.policy.text.encodings import unicode_text
from registry.policy.text.jsontext import storable
from registry.policy.upstreams.approved.commands import ApprovedServer, approved_server
from registry.policy.upstreams.approved.server_json import description_of, entries_in

MAX_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class ApprovedList:
    path: Path
    servers: dict[str, ApprovedServer] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """Files and entries that cannot be used. They cost the others nothing."""

    def require(self, name: str) -> ApprovedServer:
        if name not in self.servers:
            raise NotFound("approved server", name, self.servers)
        return self.servers[name]


def approved_servers() -> ApprovedList:
    found = ApprovedList(path := settings.APPROVED_SERVERS or settings.DATA_DIR / "approved-servers.json")
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        try:
            _read(file, found)
        except OSError as error:
            if settings.APPROVED_SERVERS or not isinstance(error, FileNotFoundError):
                found.problems.append(f"{file} cannot be read: {error.strerror}.")
        except json.JSONDecodeError as error:
            found.problems.append(f"{file.name} is not valid JSON at line {error.lineno}, column {error.colno}.")
        except (Invalid, ValueError, RecursionError) as error:
            found.problems.append(f"{file.name}: {error}")
    return found


def _read(file: Path, found: ApprovedList) -> None:
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Invalid(f"It is larger than the limit of {MAX_BYTES >> 20} MiB.")
    for number, entry in enumerate(entries_in(json.loads(unicode_text(data))), 1):
        try:
            # Many servers read or write their folder, so it holds neither this list nor our keys.
            server = approved_server(description_of(entry), str(settings.DATA_DIR / "local-servers"))
            if found.servers.setdefault(server.name, server) is not server:
                raise Invalid("It is listed twice, and the first is used.")
        except Invalid as error:
            label = (isinstance(entry, dict) and entry.get("name")) or f"entry {number}"
            found.problems.append(storable(f"{file.name}, {label}: {error}", 500))
