"""Made-up people, projects and tasks, dated back from the day that the file is created."""

import itertools
import random
import sqlite3
from datetime import datetime, timedelta

ADA = "sample-ada"
USERS = (ADA, "sample-ben", "sample-cleo", "sample-dev")
_PROJECTS = {
    "WEB": ("Sample website", ("pricing page", "sign-up form", "search box", "help centre", "checkout")),
    "APP": ("Sample mobile app", ("onboarding", "offline mode", "settings screen", "photo upload", "inbox")),
    "OPS": ("Sample operations", ("nightly backup", "build pipeline", "status page", "mail relay", "log archive")),
}
_WORK = (
    "Fix the timeout in the {}",
    "Write tests for the {}",
    "Speed up the {}",
    "Document the {}",
    "Add metrics to the {}",
    "Review access to the {}",
    "Upgrade the libraries behind the {}",
    "Improve error messages in the {}",
    "Remove dead code from the {}",
    "Plan the next version of the {}",
)
# How many tasks end in each way: the status, who closed them, and how many weeks ago.
_FATES: dict[tuple[str, str, int], int] = {
    ("closed", ADA, 1): 32,
    ("closed", "sample-ben", 1): 7,
    ("closed", "sample-cleo", 1): 5,
    ("closed", ADA, 3): 12,
    ("closed", "sample-dev", 4): 20,
    ("in_progress", "", 1): 22,
    ("open", "", 2): 46,
    ("draft", "", 2): 6,
}


def stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def start_of_week(now: datetime) -> datetime:
    return (now - timedelta(days=now.weekday())).replace(hour=0, minute=0, second=0, microsecond=0)


def fill(connection: sqlite3.Connection, now: datetime) -> None:
    chance = random.Random(1)
    connection.executemany("INSERT INTO users VALUES (?, ?)", [(u, u.replace("-", " ").title()) for u in USERS])
    connection.executemany("INSERT INTO projects VALUES (?, ?)", [(key, name) for key, (name, _) in _PROJECTS.items()])

    subjects = [(key, work.format(part)) for key, (_, parts) in _PROJECTS.items() for part in parts for work in _WORK]
    fates = [fate for fate, count in _FATES.items() for _ in range(count)]
    chance.shuffle(subjects)
    chance.shuffle(fates)
    for number, ((project, title), (status, closer, weeks)) in enumerate(zip(subjects, fates, strict=True), start=1):
        moment = start_of_week(now) + timedelta(weeks=-weeks, days=chance.randrange(5), hours=chance.uniform(8, 18))
        # Whoever closes a task is not always its assignee.
        assignee = closer if closer and chance.random() < 0.8 else chance.choice(USERS)
        events = _history(chance, status, closer or assignee, moment, now)
        priority = chance.choice(("low", "normal", "normal", "high"))
        body = f"Sample task. {title}, and note here what changed."
        connection.execute(
            "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (number, project, title, body, status, priority, assignee, stamp(events[-1][0])),
        )
        connection.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)", [(number, stamp(at), *rest) for at, *rest in events]
        )

    for project, note in itertools.product(_PROJECTS, ("Sample hosting", "Sample licence", "Sample test device")):
        at = stamp(now - timedelta(days=chance.uniform(1, 40)))
        expense = (project, at, chance.choice(USERS), chance.randrange(900, 40_000), note)
        connection.execute("INSERT INTO expenses VALUES (NULL, ?, ?, ?, ?, ?)", expense)


def _history(
    chance: random.Random, status: str, actor: str, moment: datetime, now: datetime
) -> list[tuple[datetime, str, str, str]]:
    events = [(moment - timedelta(days=chance.uniform(3, 20)), chance.choice(USERS), "created", "")]
    if status in {"in_progress", "closed"}:
        events.append((moment - timedelta(days=chance.uniform(0.2, 2)), actor, "updated", "status: in_progress"))
    if status == "closed":
        events.append((moment, actor, "closed", ""))
    # A later comment moves `updatedAt`, so that it says nothing of when the task was closed.
    if chance.random() < 0.4:
        at = moment + (now - moment) * chance.uniform(0.3, 1)
        events.append((at, chance.choice(USERS), "commented", "Sample comment: checked on staging."))
    return events
