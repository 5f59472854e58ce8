"""The marks that calls leave for rules with `after`. The gateway writes them while it holds the credential's lock."""

from collections.abc import Mapping

from django.utils import timezone

from registry.calllog.calls import Logged
from registry.calllog.sql import Sql, values_of
from registry.policy.rules.entry import RulePolicy
from registry.policy.rules.sequences import Holder, Mark, SetOff, Watch, set_off_by


class _NewMarks(dict[tuple[str, int, str, str], tuple[Logged, float]]):
    def write(self, sql: Sql) -> None:
        sql.send()  # The calls get their ids.
        text, values = values_of((*key, logged.call_id, at) for key, (logged, at) in self.items())
        sql.queue(
            f"INSERT INTO registry_exposure (holder, tree, pattern, tool_key, call_id, at) {text}"
            " ON CONFLICT (holder, tree, pattern, tool_key) DO UPDATE SET call_id = excluded.call_id, at = excluded.at",
            *values,
        )


def leave_marks(sql: Sql, watch: Watch, logged: Logged) -> None:
    if not watch.matched:
        return
    holder, at = watch.holder, timezone.now().timestamp()
    # Taken out and put back, to be written after the calls, whose ids it needs.
    marks = sql.pending[_NewMarks] = sql.pending.pop(_NewMarks, _NewMarks())
    marks.update({(holder.name, holder.tree, *pair): (logged, at) for pair in watch.matched})
    sql.flush_unless_combining()


def read_set_off(sql: Sql, holder: Holder, rules: Mapping[str, RulePolicy]) -> SetOff:
    if _NewMarks in sql.pending:
        sql.flush()
    trees, now = holder.shared_trees, timezone.now().timestamp()
    among = f" AND tree IN ({', '.join(['%s'] * len(trees))})" if trees else ""
    rows = sql.rows(
        f"SELECT pattern, tool_key, call_id, at FROM registry_exposure WHERE holder = %s AND at > %s{among}",
        *(holder.name, now - max(rule.lasts for rule in rules.values()), *trees),
    )
    return set_off_by((Mark(*row) for row in rows), rules, now)
