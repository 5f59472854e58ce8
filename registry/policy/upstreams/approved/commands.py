"""An approved server's command. The operator's entry decides what runs; a page only fills in the declared settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath

from registry.policy.errors import Invalid, did_you_mean
from registry.policy.text.jsontext import Json, digest
from registry.policy.upstreams.approved.server_json import Description, Input, Package
from registry.policy.upstreams.importing.concealing import is_secret_name, variable_name

Values = Mapping[str, str | Sequence[str]]
VARIABLE = re.compile(r"\{([^{}]+)\}")
_RUNTIMES = {"npm": "npx", "pypi": "uvx", "oci": "docker", "nuget": "dnx"}
_PUBLIC_REGISTRIES = re.compile(r"(?:https://(?:registry\.npmjs\.org|pypi\.org|docker\.io|api\.nuget\.org)(?:/.*)?)?")
_LANGUAGES = ("node", "npm", "python", "python3", "pip", "uv", "dotnet")
_CONTAINERS = ("docker", "podman")
_MAX_LENGTH, _MAX_REPEATS = 10_000, 50
# Names under which a program is commonly told what to load or run. Entries are copied from the registry unread.
_LOADS_CODE = re.compile(
    r"(?:PATH|HOME|ENV|IFS|TMPDIR|CLASSPATH|EDITOR|VISUAL|PAGER|BROWSER|C|E|R|M|NODE_(?!ENV$|URL$)\w+|\w*JAVA_\w+"
    r"|(?:LD|DYLD|NPM|UV|PIP|BUN|DENO|DOCKER|DOTNET|NUGET|XDG|BASH|ZSH|GCONV|GLIBC|OPENSSL|COREPACK)_\w+"
    r"|(?:PYTHON|PERL|RUBY)\w*|GIT_(?:SSH|CONFIG|EXEC|ASKPASS|EXTERNAL|PROXY|TEMPLATE)\w*|SSL_CERT_\w+|(?:HTTPS?|ALL)_PROXY"
    r"|(?:\w+_)?(?:COMMANDS?|CMD|EXEC|EXECUTABLE|BIN|BINARY|PROGRAM|SHELL|SCRIPTS?|EVAL|INTERPRETER|PLUGINS?|PRELOAD"
    r"|LOADER|ENTRYPOINT|HOOKS?|ASKPASS|ARGS|OPTS)(?:_\w+)?|REQUIRE|IMPORT|MODULE|CODE)"
)


@dataclass(frozen=True)
class Setting:
    key: str
    input: Input
    is_a_word: bool
    """It starts a word of the command, where a leading dash would make it a flag."""

    def cleaned(self, given: str | Sequence[str] | None) -> list[str]:
        """Raises ValueError, which never quotes the value."""
        it = self.input
        texts = given.splitlines() if isinstance(given, str) and it.is_repeated else given or ()
        texts = [text.strip() for text in ([texts] if isinstance(texts, str) else texts) if text.strip()]
        if not texts:
            if it.default is None and it.is_required:
                raise ValueError("Give a value.")
            return [] if it.default is None else [it.default]
        if len(texts) > (most := _MAX_REPEATS if it.is_repeated else 1):
            raise ValueError(f"Give at most {most}.")
        return [self._checked(text.lower() if it.format == "boolean" else text) for text in texts]

    @property
    def choices(self) -> tuple[str, ...]:
        return self.input.choices or (("true", "false") if self.input.format == "boolean" else ())

    def _checked(self, text: str) -> str:
        if self.choices:
            if text not in self.choices:
                raise ValueError(f"Choose one of {', '.join(self.choices)}.")
        elif self.input.format == "number" and not re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]{1,20})?", text):
            raise ValueError("Give a number.")
        elif len(text) > _MAX_LENGTH or not text.isprintable() or "${" in text:
            raise ValueError(f"Give one line of up to {_MAX_LENGTH:,} characters, without '${{'.")
        elif self.is_a_word and text.startswith("-"):
            raise ValueError("It cannot start with a dash, which would make it an option of the command.")
        return text


@dataclass(frozen=True)
class Piece:
    """An argument or an environment variable: the operator's text, with a `{variable}` for each setting."""

    name: str
    template: str
    settings: Mapping[str, Setting] = field(default_factory=dict)
    is_a_switch: bool = False
    """A flag that stands alone, or is left out."""

    def texts(self, values: Mapping[str, list[str]]) -> Iterator[str]:
        """None when a setting has no value. A repeated one gives several."""
        lists = {variable: values[setting.key] for variable, setting in self.settings.items()}
        for at in range(max(map(len, lists.values()), default=1) if all(lists.values()) else 0):
            chosen = {variable: texts[min(at, len(texts) - 1)] for variable, texts in lists.items()}
            yield _filled(self.template, chosen)

    def words(self, values: Mapping[str, list[str]]) -> Iterator[str]:
        for text in self.texts(values):
            if self.is_a_switch:
                yield from [self.name] if text == "true" else []
            else:
                yield from [self.name, text] if self.name else [text]


def _filled(template: str, values: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda match: values.get(match[1], match[0]), template)


@dataclass(frozen=True)
class Launch:
    body: Json
    """An upstream's entry, with `${NAME}` in place of each secret."""
    secrets: dict[str, str] = field(repr=False)
    origin: str
    """What secrets and people's tokens are bound to, so that none follows a changed setting to another host."""


@dataclass(frozen=True)
class ApprovedServer:
    description: Description
    package: Package
    folder: str
    before: tuple[Piece, ...]
    arguments: tuple[Piece, ...]
    environment: tuple[Piece, ...]
    locked: tuple[str, ...]
    """Inputs that the entry leaves open and no page may fill in, because they could choose what runs."""

    @property
    def name(self) -> str:
        return self.description.name

    @property
    def title(self) -> str:
        return self.description.title or self.name.rpartition("/")[2]

    @property
    def suggested_name(self) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", self.name.rpartition("/")[2])
        return re.sub(r"^(?:mcp-|server-)+|(?:-mcp|-server)+$", "", name).strip("-_")[:64]

    @property
    def runtime(self) -> str:
        package = self.package
        # Published entries often name the language here, which cannot fetch a package.
        if package.runtime_hint in _LANGUAGES and not package.runtime_arguments:
            return _RUNTIMES.get(package.registry_type, package.runtime_hint)
        return package.runtime_hint or _RUNTIMES[package.registry_type]

    @property
    def settings(self) -> dict[str, Setting]:
        pieces = (*self.before, *self.arguments, *self.environment)
        return {setting.key: setting for piece in pieces for setting in piece.settings.values()}

    @property
    def token_variables(self) -> dict[str, str]:
        """The variables that hold nothing but one secret, and so can hold each person's own. With its setting's key."""
        whole = [it for it in self.environment if len(it.settings) == 1 and VARIABLE.fullmatch(it.template)]
        return {piece.name: it.key for piece in whole for it in piece.settings.values() if it.input.is_secret}

    def launch(self, given: Values, *, token_env: str | None = None) -> Launch:
        if token_env and token_env not in self.token_variables:
            there = ", ".join(self.token_variables) or "none"
            raise Invalid(fields={"token_env": f"Choose one of the server's secret variables. It has: {there}."})
        values = self._cleaned(given, optional=self.token_variables.get(token_env or ""))
        secrets: dict[str, str] = {}
        for key in (key for key, setting in self.settings.items() if setting.input.is_secret):
            for at, text in enumerate(values[key]):
                variable = variable_name(key)
                while variable in secrets:
                    variable += "_"
                secrets[variable], values[key][at] = text, f"${{{variable}}}"
        env = {piece.name: text for piece in self.environment for text in piece.texts(values)}
        command = self._command(values, [*env, *({token_env or ""} - {"", *env})])
        body = {"command": command, "env": env, "cwd": self.folder, "token_env": token_env}
        hidden = [it.name for it in self.environment if it.name in env and _holds_a_secret(it)]
        plain = {name: text for name, text in env.items() if name != token_env}
        return Launch(body | {"secret_names": hidden}, secrets, f"stdio:{digest([command, plain])[:16]} {self.name}")

    def outline(self) -> list[str]:
        """The command, with `<key>` where each setting goes."""
        values = {key: ["true" if it.input.format == "boolean" else f"<{key}>"] for key, it in self.settings.items()}
        return self._command(values, [it.name for it in self.environment])

    def _cleaned(self, given: Values, optional: str | None) -> dict[str, list[str]]:
        settings, values = self.settings, {}
        problems = {
            f"values.{key[:80]}": f"This server has no such setting.{did_you_mean(key, settings)}"
            for key in given
            if key not in settings
        }
        for key, setting in settings.items():
            try:
                values[key] = [] if key == optional and not given.get(key) else setting.cleaned(given.get(key))
            except ValueError as error:
                problems[f"values.{key}"] = str(error)
        if problems:
            raise Invalid(fields=problems)
        return values

    def _command(self, values: Mapping[str, list[str]], variables: Sequence[str]) -> list[str]:
        package, program = self.package, program_name(self.runtime)
        before = [word for piece in self.before for word in piece.words(values)]
        after = [word for piece in self.arguments for word in piece.words(values)]
        name, version = package.identifier, "" if package.version == "latest" else package.version
        own = "" if _PUBLIC_REGISTRIES.fullmatch(package.registry_base_url) else package.registry_base_url
        if program in _CONTAINERS:
            host = own.partition("://")[2].strip("/")
            name = f"{host}/{name}" if host and not name.startswith(f"{host}/") else name
            name += f":{version}" if version and not re.search(r"[:@][^/]*$", name) else ""
            passed = [word for variable in variables for word in ("-e", variable)]
            ours = ("run", "-i", "--rm", package.identifier, name, name.rpartition(":")[0] or name)
            before = ["run", "-i", "--rm", *(it for it in before if it not in ours), *passed]
        elif program in ("npx", "bunx", "uvx", "dnx"):
            name += f"@{version}" if version and not {"--from", "--package", "-p"} & {*before} else ""
            source = {"uvx": "--default-index", "dnx": "--source"}.get(program, "--registry")
            agreed = ["--yes"] if program in ("npx", "dnx") and not {"-y", "--yes"} & {*before} else []
            before = [*agreed, *([source, own] if own else []), *before]
            after = ["--", *after] if program == "dnx" and after else after
        return [self.runtime, *before, name, *after]


def _holds_a_secret(piece: Piece) -> bool:
    return any(it.input.is_secret for it in piece.settings.values())


def program_name(path: str) -> str:
    return re.sub(r"\.(?:cmd|exe|bat)$", "", PureWindowsPath(path).name.lower())


def approved_server(description: Description, folder: str) -> ApprovedServer:
    """From its first package that can be started. `folder` is where it runs."""
    for package in description.packages:
        if package.transport.type == "stdio" and (package.runtime_hint or package.registry_type in _RUNTIMES):
            return _Reader().server(description, package, folder)
    if not description.packages:
        raise Invalid("It has no package. Connect a hosted server by its URL.")
    raise Invalid(f"It has no stdio package of the type {', '.join(_RUNTIMES)}, and none with a runtimeHint.")


class _Reader:
    def __init__(self) -> None:
        self._settings: dict[str, Setting] = {}
        self._locked: list[str] = []

    def server(self, description: Description, package: Package, folder: str) -> ApprovedServer:
        before, variables = [], list(package.environment_variables)
        for it in package.runtime_arguments:
            name, equals, value = (it.value or "").partition("=")
            if package.registry_type == "oci" and it.name in ("-e", "--env") and equals and name.isidentifier():
                variables.append(it.model_copy(update={"name": name, "value": value}))  # Out of the process list.
            else:
                before.append(it)
        if unfit := next((it for it in variables if not re.fullmatch(r"[^=\s]+", it.name)), None):
            raise Invalid(f"An environment variable is named {unfit.name!r}.")
        if found := re.search(r"\$\{\w+\}", package.model_dump_json(include={"identifier", "version"})):
            raise Invalid(f"Its package still has the placeholder {found[0]}. Put the version in its place.")
        pieces = [
            tuple(piece for at, it in enumerate(inputs, 1) if (piece := self._piece(it, place, at)))
            for place, inputs in (("runtime", before), ("package", package.package_arguments), ("env", variables))
        ]
        return ApprovedServer(description, package, folder, pieces[0], pieces[1], pieces[2], tuple(self._locked))

    def _piece(self, it: Input, place: str, position: int) -> Piece | None:
        name = "" if it.type == "positional" and place != "env" else it.name
        is_a_flag = bool(name) and place != "env"
        if it.value is None:
            key = name.lstrip("-") or it.value_hint or f"argument_{position}"
            is_bare = not (it.default or it.choices or it.value_hint or it.is_secret) and it.format == "string"
            if is_a_flag and place == "runtime" and is_bare and name in ("-y", "--yes", "-i", "--rm", "--init"):
                return Piece(name, "true", is_a_switch=True)
            template, inputs = f"{{{key}}}", {key: it}
        else:
            template = it.value
            inputs = {
                key: one.model_copy(update={"is_secret": one.is_secret or it.is_secret, "is_repeated": False})
                for key, one in it.variables.items()
                if f"{{{key}}}" in template
            }
        settings = {}
        for key, one in inputs.items():
            could_run = place == "runtime" or any(_LOADS_CODE.fullmatch(variable_name(it)) for it in (name, key) if it)
            is_locked = could_run and not (one.choices or one.format in ("boolean", "number"))
            if one.value is None and not is_locked:
                starts_a_word = place != "env" and not VARIABLE.sub("", template.partition(f"{{{key}}}")[0])
                settings[key] = self._setting(key, one, starts_a_word, is_single=place == "env")
                continue
            self._locked += [key] if one.value is None else []
            if (fixed := one.default if one.value is None else one.value) is None:
                if one.is_required:
                    raise Invalid(f"{key} could choose what runs, so no page may set it. Give it a value or choices.")
                return None
            template = template.replace(f"{{{key}}}", fixed)
        return Piece(name, template, settings, is_a_switch=is_a_flag and it.format == "boolean")

    def _setting(self, key: str, it: Input, is_a_word: bool, *, is_single: bool) -> Setting:
        is_secret = it.is_secret or (it.format == "string" and not it.choices and is_secret_name(key))
        it = it.model_copy(update={"is_repeated": it.is_repeated and not is_single, "is_secret": is_secret})
        setting = Setting(key, it, is_a_word)
        while self._settings.setdefault(setting.key, setting) != setting:
            setting = replace(setting, key=f"{setting.key}_")
        return setting
