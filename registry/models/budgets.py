from django.db import models
from django.utils import timezone

from registry.models.agents import Agent
from registry.models.calls import Session
from registry.models.runs import Run
from registry.policy.text.jsontext import digest


class Counter(models.Model):
    """What one budget has used in one window, or one run in its life. Changed only by conditional UPDATE."""

    key = models.TextField(primary_key=True)
    resets_at = models.DateTimeField(null=True, db_index=True)
    calls = models.BigIntegerField(db_default=0)
    reads = models.BigIntegerField(db_default=0)
    writes = models.BigIntegerField(db_default=0)
    external_calls = models.BigIntegerField(db_default=0)
    result_tokens = models.BigIntegerField(db_default=0)
    model_tokens = models.BigIntegerField(db_default=0)
    cost = models.BigIntegerField(db_default=0, help_text="In billionths.")
    forks = models.BigIntegerField(db_default=0)
    handoffs = models.BigIntegerField(db_default=0)

    def __str__(self) -> str:
        return self.key


class Incident(models.Model):
    """A limit or a loop rule that tripped. The same one tripping again only raises `count`."""

    key = models.CharField(max_length=64, unique=True)
    rule = models.CharField(max_length=64, help_text="budget.<dimension> or loop.<rule>.")
    source = models.TextField(help_text="The entry that holds the rule, as section/key; or run/id.")
    response = models.CharField(max_length=16, help_text="observe, warn, refuse, stop, fallback or escalate.")
    message = models.TextField()
    agent = models.ForeignKey(Agent, on_delete=models.PROTECT, related_name="incidents")
    session = models.ForeignKey(Session, null=True, on_delete=models.SET_NULL, related_name="incidents")
    run = models.ForeignKey(Run, null=True, on_delete=models.SET_NULL, related_name="incidents")
    tool_key = models.TextField(blank=True)
    count = models.PositiveIntegerField(default=1)
    first_at = models.DateTimeField(default=timezone.now, db_index=True)
    last_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.message

    @staticmethod
    def key_of(rule: str, source: str, occasion: str, response: str, agent_id: int, parameter: str = "") -> str:
        return digest([rule, source, occasion, parameter, response, agent_id])
