"""Gives an empty database its tables in one step.

Django rebuilds every related model after each operation of each migration, which takes ten seconds for a history whose
end can be worked out in a tenth of one.
"""

from django.db import connection, migrations
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ProjectState


def create_tables() -> None:
    """Stands in for all the migrations that it can, and leaves the others, and any after them, to `migrate`."""
    executor = MigrationExecutor(connection)
    if executor.loader.applied_migrations:
        return
    graph, state = executor.loader.graph, ProjectState(real_apps=executor.loader.unmigrated_apps)
    covered: dict[tuple[str, str], migrations.Migration] = {}
    for migration, _ in executor.migration_plan(graph.leaf_nodes()):
        key = (migration.app_label, migration.name)
        follows = all(parent.key in covered for parent in graph.node_map[key].parents)
        if follows and all(_is_told_by_models(it, migration.app_label) for it in migration.operations):
            migration.mutate_state(state, preserve=False)
            covered[key] = migration

    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:
        for app, name in state.models:
            model = state.apps.get_model(app, name)
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        while editor.deferred_sql:
            editor.execute(editor.deferred_sql.pop(0), None)
        for migration in covered.values():
            for operation in filter(_fits_any_schema, migration.operations):
                operation.database_forwards(migration.app_label, editor, state, state)
        for migration in covered.values():
            executor.record_migration(migration)  # type: ignore[call-arg, arg-type]  # The stubs are wrong.


def _fits_any_schema(operation: Operation) -> bool:
    """Code that reshapes a table as it finds it, and so may as well run after the migrations that follow it."""
    return isinstance(operation, migrations.RunPython) and bool(operation.hints.get("fits_any_schema"))


def _is_told_by_models(operation: Operation, app: str) -> bool:
    """Whether, with no rows to move, it does nothing that the models after it do not say."""
    if isinstance(operation, migrations.RunPython):
        # Those of our libraries only rewrite rows.
        return operation.elidable or app != "registry" or _fits_any_schema(operation)
    if isinstance(operation, migrations.RunSQL):
        return operation.elidable or bool(operation.state_operations)
    is_djangos = type(operation).__module__.startswith("django.db.migrations.")
    return is_djangos and not isinstance(operation, migrations.SeparateDatabaseAndState)
