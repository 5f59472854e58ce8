"""Prints the public surface of the Toolweir in the current folder, as one fact on each line.

`offers` may only grow. `demands` are what a caller must give, and may not grow for anything that was offered.
"""

import ast
import json
import os
import re
from importlib.metadata import entry_points
from pathlib import Path

import click
import django


def commands(command, path="toolweir"):
    yield "offers", f"command {path}"
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        place = [it for it in command.params if isinstance(it, click.Argument)]
        for name in [*parameter.opts, *parameter.secondary_opts] if is_option else [f"#{place.index(parameter) + 1}"]:
            named = f"command {path}: {name}"
            yield "offers", f"{named} {'is a switch' if is_option and parameter.is_flag else 'takes a value'}"
            if parameter.multiple or parameter.nargs == -1:
                yield "offers", f"{named} may be repeated"
            if isinstance(parameter.default, str | int) and parameter.default not in ("", False):
                yield "offers", f"{named} defaults to {parameter.default}"
            if parameter.envvar:
                yield "offers", f"{named} is read from {parameter.envvar}"
            for choice in getattr(parameter.type, "choices", ()):
                yield "offers", f"{named} may be {choice}"
            if parameter.required:
                yield "demands", named
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def settings(root):
    """What each setting does has its own test. This holds its name, in the manual and in the source."""
    sources = (path.read_text() for package in ("console", "registry") for path in (root / package).rglob("*.py"))
    texts = {node.value for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)}
    manual = "\n".join(path.read_text() for path in (root / "docs").rglob("*.md"))
    for name in set(re.findall(r"`((?:TOOLWEIR|OTEL|DATABASE|CELERY|FORWARDED)_[A-Z_]*[A-Z])`", manual)):
        yield "offers", f"setting {name} is documented"
    for name in texts:
        if isinstance(name, str) and re.fullmatch(r"(_?TOOLWEIR_[A-Z_]+|DATABASE_URL|CELERY_BROKER_URL)", name):
            yield "offers", f"setting {name} is read"


def fields(schema, document, subject, *, given, path="", inside=()):
    """The facts of a JSON Schema. Of one for what is `given` to Toolweir, also the defaults and what is required."""
    if not isinstance(schema, dict):
        return
    below = {"document": document, "subject": subject, "given": given, "inside": inside}
    if (reference := schema.get("$ref")) and reference not in inside:
        target = document
        for part in reference.split("/")[1:]:
            target = target[part]
        yield from fields(target, path=path, **below | {"inside": (*inside, reference)})
    alternatives = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    for member in [*alternatives, *schema.get("allOf", ())]:
        yield from fields(member, path=path, **below)
    for name, member in schema.get("properties", {}).items():
        yield from fields(member, path=f"{path}.{name}", **below)
    yield from fields(schema.get("items"), path=f"{path}[]", **below)
    for member in [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]:
        yield from fields(member or None, path=f"{path}.*", **below)

    named = f"{subject}{path}"
    yield "offers", named
    for value in schema.get("enum", ()):
        yield "offers", f"{named} may be {json.dumps(value)}"
    if given:
        if isinstance(default := schema.get("default"), str | int | float) and subject.startswith("config"):
            yield "offers", f"{named} defaults to {json.dumps(default)}"
        yield from (("demands", f"{named}: {name}") for name in schema.get("required", ()))


def config():
    try:
        from registry.policy.config.sections import SECTIONS
    except ModuleNotFoundError:  # 0.1.0
        from registry.policy.sections import SECTIONS

    for section, model in SECTIONS.items():
        schema = model.model_json_schema()
        yield from fields(schema, schema, f"config {section}.*", given=True)


def rest():
    from django.test import Client

    document = Client(headers={"Host": "localhost"}).get("/api/v1/schema/").json()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            named = f"rest {method.upper()} {re.sub('{[^}]+}', '{}', path.removeprefix('/api/v1/'))}"
            yield "offers", named
            yield "offers", f"{named} is called {operation['operationId']}"
            for parameter in operation.get("parameters", ()):
                if parameter["in"] != "path":
                    yield "offers", f"{named} {parameter['in']} {parameter['name']}"
                    if parameter.get("required"):
                        yield "demands", f"{named}: {parameter['name']}"
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from fields(content["schema"], document, f"{named} body", given=True)
            for status, response in operation["responses"].items():
                for content in response.get("content", {"": {"schema": {}}}).values() if status != "4XX" else ():
                    yield from fields(content["schema"], document, f"{named} {status}", given=False)


def page_patterns(patterns=None, prefix="/"):
    from django.urls import URLResolver, get_resolver

    for route in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(route, URLResolver):
            yield from page_patterns(route.url_patterns, f"{prefix}{route.pattern}")
        elif not prefix.startswith("/api/"):
            yield f"{prefix}{route.pattern}"


def read_surface(root):
    (script,) = entry_points(group="console_scripts", name="toolweir")
    found = {"offers": set(), "demands": set()}
    for kind, fact in [*commands(script.load()), *settings(root), *config(), *rest()]:
        found[kind].add(fact)
    return {kind: sorted(facts) for kind, facts in found.items()}


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    django.setup()
    print(json.dumps(read_surface(Path.cwd()) | {"pages": list(page_patterns())}))
