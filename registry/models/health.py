"""What is kept of how tools fare. Nothing here refers to a call, so it outlasts the log."""

from django.db import models
from django.utils import timezone

from registry.models.calls import Session


class ToolTally(models.Model):
    """Agents' own calls of one tool, added up, so that no page reads the calls themselves."""

    key = models.CharField(max_length=64, unique=True, help_text="A digest of the fields that are not counts.")
    since = models.DateTimeField(db_index=True, help_text="A day's start, or that day's start or end of an experiment.")
    caller = models.TextField(help_text="The agent's lock, which a person's clients share.")
    role = models.CharField(max_length=64)
    release = models.PositiveIntegerField()
    tool_key = models.TextField(db_index=True)
    instead = models.TextField(blank=True, help_text="For calls that were abandoned, the tool that was then used.")
    calls = models.BigIntegerField(default=0)
    wrong = models.BigIntegerField(default=0)
    refused = models.BigIntegerField(default=0)
    abandoned = models.BigIntegerField(default=0)
    retried = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.calls} calls of {self.tool_key}"


class TallyProgress(models.Model):
    """How far a session is counted. Its last calls are counted for now, and again when more have come."""

    session = models.OneToOneField(
        Session, primary_key=True, on_delete=models.CASCADE, db_constraint=False, related_name="tally_progress"
    )
    turn = models.PositiveIntegerField(default=0, help_text="Goes up with each reading, so that only one counts.")
    call_count = models.PositiveIntegerField(null=True, help_text="The session's, if all of it is counted.")
    last_at = models.DateTimeField(null=True)
    resume_from = models.BigIntegerField(default=0)
    provisional = models.TextField(default="{}", help_text="JSON: what the calls from there on have added, by key.")

    def __str__(self) -> str:
        return f"session {self.session_id} from call {self.resume_from}"


class LogSuggestion(models.Model):
    """An example, a selection case or a parameter's description that logged calls suggest. Its text is masked."""

    class Kind(models.TextChoices):
        EXAMPLE = "example"
        CASE = "case"
        PARAMETER = "parameter"

    class Status(models.TextChoices):
        OPEN = "open"
        ACCEPTED = "accepted"
        DISMISSED = "dismissed"

    key = models.CharField(max_length=64, unique=True, help_text="A digest of the tool, and the request or parameter.")
    status = models.CharField(max_length=16, choices=Status, default=Status.OPEN, db_index=True)
    tool_key = models.TextField()
    upstream = models.CharField(max_length=64)
    role = models.CharField(max_length=64, help_text="Of the session that its text is from.")
    request = models.TextField(blank=True)
    wrong_tool = models.TextField(blank=True, help_text="What was tried first. It makes the request a case.")
    parameter = models.TextField(blank=True)
    rule = models.TextField(blank=True, help_text="What the gateway said that the parameter must be.")
    value = models.TextField(blank=True, help_text="JSON: a value that worked.")
    times = models.BigIntegerField(default=0)
    last_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.request or self.parameter

    @property
    def kind(self) -> str:
        if self.parameter:
            return self.Kind.PARAMETER.value
        return (self.Kind.CASE if self.wrong_tool else self.Kind.EXAMPLE).value
