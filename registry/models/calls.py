from django.conf import settings
from django.db import models
from django.utils import timezone

from registry.models.agents import Agent
from registry.models.payloads import PayloadField


class Outcome(models.TextChoices):
    OK = "ok", "OK"
    ERROR = "error", "Error"
    UNKNOWN = "unknown", "Unknown"
    UNKNOWN_TOOL = "unknown_tool", "Unknown tool"
    NOT_FOUND = "not_found", "Not found"
    INVALID_ARGUMENTS = "invalid_arguments", "Invalid arguments"
    APPROVAL_PENDING = "approval_pending", "Approval pending"
    APPROVAL_REJECTED = "approval_rejected", "Approval rejected"
    BUDGET_EXCEEDED = "budget_exceeded", "Budget exceeded"
    LOOP_DETECTED = "loop_detected", "Loop detected"
    DENIED = "denied", "Denied"
    BLOCKED = "blocked", "Blocked"
    UPSTREAM_UNAVAILABLE = "upstream_unavailable", "Upstream unavailable"
    UPSTREAM_TIMEOUT = "upstream_timeout", "Upstream timeout"


REFUSED_BY_A_RULE = (Outcome.BUDGET_EXCEEDED, Outcome.LOOP_DETECTED, Outcome.DENIED)


class Origin(models.TextChoices):
    """Who made a call. Every figure counts an agent's calls apart from the rest, which are the gateway's."""

    AGENT = "agent", "The agent"
    INNER = "inner", "The gateway, to answer an agent's call"
    DRY_RUN = "dry_run", "The gateway, as a dry run for a reviewer"
    TRIAL = "trial", "The gateway, for a person who tried a tool"


class Session(models.Model):
    """Calls grouped for reading. Never a security boundary."""

    class Source(models.TextChoices):
        RUN = "run", "Run"
        LABEL = "label", "Named by the client"
        CONNECTION = "connection", "MCP session"
        TRACE = "trace", "Trace"
        INFERRED = "inferred", "Inferred"
        CONSOLE = "console", "Tried in the console"

    open_key = models.TextField(  # noqa: DJ001 (ended sessions must not collide in the unique index)
        null=True, unique=True, help_text="What a call must match to join. Cleared when an idle gap ends the session."
    )
    source = models.CharField(max_length=16, choices=Source)
    label = models.TextField(blank=True)
    agent = models.ForeignKey(Agent, null=True, on_delete=models.PROTECT, related_name="sessions")
    person = models.TextField(blank=True, help_text="The user name of whom the agent acts for.")
    role = models.CharField(max_length=64)
    scene = models.TextField(blank=True)
    client = models.TextField(blank=True, help_text="What the client calls itself.")
    started_at = models.DateTimeField()
    last_at = models.DateTimeField(db_index=True)
    call_count = models.PositiveIntegerField(default=0, help_text="The agent's own calls.")
    error_count = models.PositiveIntegerField(default=0, help_text="Those that ended with any outcome but ok.")
    result_tokens = models.PositiveBigIntegerField(default=0, help_text="What the agent received.")
    gateway_call_count = models.PositiveIntegerField(db_default=0, help_text="Inner calls, dry runs and trials.")
    gateway_error_count = models.PositiveIntegerField(db_default=0, help_text="Those with any outcome but ok.")
    cost = models.BigIntegerField(db_default=0, help_text="Of all its calls, in billionths.")
    trail = models.TextField(db_default="", help_text="What the loop rules remember of its last calls.")
    analyzed_at = models.DateTimeField(null=True)
    analyzed_count = models.PositiveIntegerField(db_default=0, help_text="Its call count when it was last analysed.")
    resume_from = models.BigIntegerField(db_default=0, help_text="The call at which the next analysis starts.")

    def __str__(self) -> str:
        return self.label or f"Session {self.pk}"


class Call(models.Model):
    """Written before the upstream is called, with an unknown outcome, and settled afterwards. Payloads are redacted.

    On PostgreSQL it is partitioned (`calllog/partitions.py`), so a key that points here takes `db_constraint=False`.
    """

    class Kind(models.TextChoices):
        CALL = "call", "Call"
        DRY_RUN = "dry_run", "Dry run"
        REPLAY = "replay", "Replay"
        RESOURCE = "resource", "Resource"
        PROMPT = "prompt", "Prompt"
        COMPLETION = "completion", "Completion"
        INNER = "inner", "Made by the gateway"

    kind = models.CharField(max_length=16, choices=Kind, default=Kind.CALL)
    origin = models.CharField(max_length=16, choices=Origin, db_default=Origin.AGENT.value)
    run = models.ForeignKey("Run", null=True, on_delete=models.SET_NULL, db_index=False, related_name="calls")
    approval = models.ForeignKey("Approval", null=True, on_delete=models.SET_NULL, db_index=False, related_name="calls")
    # No constraint or index of its own: inner calls are only ever read, and pruned, with their session.
    parent = models.ForeignKey(
        "self", null=True, on_delete=models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    session = models.ForeignKey(Session, on_delete=models.CASCADE, related_name="calls")
    agent = models.ForeignKey(Agent, null=True, on_delete=models.PROTECT, related_name="calls")
    role = models.CharField(max_length=64)
    release = models.PositiveIntegerField(null=True, help_text="Null when the draft was tried.")
    tool = models.TextField(help_text="The name that the agent asked for.")
    tool_key = models.TextField(blank=True, db_index=True)
    upstream = models.CharField(max_length=64, blank=True)
    sources = models.TextField(
        blank=True, db_default="", help_text="Each upstream whose answers it may hold, if that is not only its own."
    )
    effect = models.CharField(max_length=16, blank=True)
    arguments = PayloadField(help_text="JSON, as the agent sent it.")
    supplied = models.TextField(blank=True, help_text="JSON: the arguments that the gateway added.")
    rules = models.TextField(blank=True, db_default="", help_text="JSON: each rule that judged it, and how.")
    result = PayloadField(blank=True, help_text="JSON, as the agent received it.")
    outcome = models.CharField(max_length=32, choices=Outcome, default=Outcome.UNKNOWN)
    message = models.TextField(blank=True, help_text="Why the outcome is not ok.")
    result_tokens = models.PositiveIntegerField(default=0)
    cost = models.BigIntegerField(db_default=0, help_text="In billionths.")
    truncated = models.BooleanField(default=False)
    started_at = models.DateTimeField(db_index=True)
    deadline = models.DateTimeField(help_text="Unsettled after this, the call was lost with its process.")
    duration_ms = models.FloatField(null=True, help_text="Null until the call is settled.")

    class Meta:
        indexes = [
            models.Index(fields=["outcome", "-id"], condition=~models.Q(outcome="ok"), name="calls_that_went_wrong"),
            models.Index(fields=["run"], condition=models.Q(run__isnull=False), name="calls_in_runs"),
            models.Index(fields=["approval"], condition=models.Q(approval__isnull=False), name="calls_with_requests"),
            models.Index(fields=["upstream", "session"], name="calls_of_an_upstream"),
        ]

    def __str__(self) -> str:
        return f"{self.tool}: {self.outcome}"

    @property
    def is_running(self) -> bool:
        return self.duration_ms is None and timezone.now() < self.deadline


class PrivatePayload(models.Model):
    """The payloads of a call that only the person it acted for may read. Nothing that reads the log can meet them."""

    call_id = models.BigIntegerField(primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, db_index=False, related_name="+")
    at = models.DateTimeField(db_index=True, help_text="When the call started.")
    content = models.TextField(help_text="JSON: what the call's columns would have held, by their names.")

    def __str__(self) -> str:
        return f"payloads of call {self.call_id}"


class FirstCall(models.Model):
    """The only call so far of a connection or a trace, or one made for it. A second moves them to a new session."""

    key = models.TextField(db_index=True, help_text="The open key that that session would have.")
    call = models.ForeignKey(Call, on_delete=models.CASCADE, db_constraint=False, related_name="+")
    trail = models.TextField(db_default="", help_text="What the loop rules remembered when it ended.")

    def __str__(self) -> str:
        return self.key


class KeptResult(models.Model):
    """The whole text of a result that was cut. Key and content derive from the id that its agent was given."""

    key = models.CharField(max_length=64, primary_key=True)
    agent = models.ForeignKey(Agent, on_delete=models.CASCADE, related_name="+")
    tool_keys = models.TextField(help_text="JSON: the tool, and those of its inner calls.")
    policy_digest = models.CharField(max_length=64, help_text="Of what decided how much of their answers is shown.")
    size = models.PositiveIntegerField(help_text="Of the content.")
    expires_at = models.DateTimeField(db_index=True)
    content = models.TextField(help_text="Compressed and encrypted.")

    def __str__(self) -> str:
        return self.key


class Usage(models.Model):
    """Settled calls, totalled by the hour, so that charts never read the calls themselves."""

    hour = models.DateTimeField()
    agent = models.CharField(max_length=64, blank=True)
    role = models.CharField(max_length=64)
    tool_key = models.TextField(blank=True)
    upstream = models.CharField(max_length=64, blank=True, db_default="")
    person = models.TextField(blank=True, db_default="", help_text="Whom the agent acted for, or who tried the tool.")
    team = models.CharField(max_length=64, blank=True, db_default="", help_text="That owned the role at the time.")
    upstream_team = models.CharField(max_length=64, blank=True, db_default="", help_text="That owned the tool then.")
    outcome = models.CharField(max_length=32, choices=Outcome)
    calls = models.PositiveBigIntegerField(help_text="The agent's own, as are the tokens and the time.")
    gateway_calls = models.PositiveBigIntegerField(db_default=0, help_text="Inner calls, dry runs and trials.")
    result_tokens = models.PositiveBigIntegerField()
    duration_ms = models.FloatField()
    cost = models.BigIntegerField(db_default=0, help_text="Of both kinds of call, in billionths.")
    model_tokens = models.BigIntegerField(db_default=0, help_text="Reported by orchestrators, on rows with no tool.")
    reported_cost = models.BigIntegerField(db_default=0, help_text="Reported likewise, in billionths.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["hour", "agent", "role", "tool_key", "outcome", "person", "team", "upstream_team"],
                name="one_usage_row",
            )
        ]

    def __str__(self) -> str:
        return f"{self.calls} calls at {self.hour}"
