"""What a rule can say."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from registry.policy.config.fields import AnyCase, Entry, JsonValue, Name, OneOrMany, Text, matching
from registry.policy.config.widening import IN_WHOLE, WORDING, harmless, judged_by, when_off
from registry.policy.masks.patterns import OwnPattern, PatternName
from registry.policy.rules import cel, values
from registry.policy.rules.values import Threshold

RULES = "rules"
MOST_MINUTES = 30 * 24 * 60
TESTS = ("one_of", "not_one_of", "matches", "within", "hosts", "at_least", "at_most", "is_caller", "sql", "cel")

MaskKind = Literal["secret", "email", "phone", "card", "iban", "us_ssn", "ip"]
CallerField = Literal["identity", "id", "name", "email", "role"]
Statement = Literal["read_only", "insert", "update", "delete"]
Dialect = Literal[
    "postgres", "mysql", "sqlite", "tsql", "oracle", "duckdb", "snowflake", "bigquery", "redshift", "clickhouse"
]  # fmt: skip
_SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "select": "read_only"}


def _folder(folder: str) -> str:
    if folder.strip("./") == "" != folder.strip("/") or "*" in folder or not values.within([folder])(folder):
        raise ValueError(
            f"No path could be within {folder!r}. Name a folder with forward slashes, such as /srv/a, and with no "
            "wildcard, '..', '~' or '$'."
        )
    return folder


def _host(pattern: str) -> str:
    if not values.is_host_pattern(pattern):
        raise ValueError(f"{pattern!r} is not a host. Write example.com, *.example.com or example.com:8443.")
    return pattern


def _expression(text: str) -> str:
    cel.compiled(text)
    return text


def _not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("A fixed value cannot be empty or null. Give a value, or leave the key out.")
    return value


_Synonym = BeforeValidator(lambda word: _SYNONYMS.get(word, word) if isinstance(word, str) else word)
_Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
_SOME = Field(min_length=1, max_length=1000)
Word = Annotated[str, matching(r"[^\x00-\x1f\ud800-\udfff]{1,300}", "Write up to 300 characters on one line.")]
Words = Annotated[tuple[Word, ...], OneOrMany]
Alternatives = Annotated[
    str,
    matching(
        r"(?=.*[^|\s])[^\x00-\x1f\ud800-\udfff]{1,20000}",
        "Write a pattern on one line, or several with | between them.",
    ),
]
Values = Annotated[tuple[JsonValue, ...], _Listed, _SOME]
OwnField = Annotated[CallerField, AnyCase, BeforeValidator(lambda value: "identity" if value is True else value)]


class Requirement(Entry):
    """One test that every value of the named arguments must pass, or a CEL expression."""

    argument: Annotated[Words, IN_WHOLE] = ()
    one_of: Annotated[Values | None, IN_WHOLE] = None
    not_one_of: Annotated[Values | None, IN_WHOLE] = None
    matches: Annotated[Annotated[Words, _SOME] | None, IN_WHOLE] = None
    within: Annotated[
        Annotated[tuple[Annotated[Word, AfterValidator(_folder)], ...], OneOrMany, _SOME] | None, IN_WHOLE
    ] = None
    hosts: Annotated[
        Annotated[tuple[Annotated[Word, AfterValidator(_host)], ...], OneOrMany, _SOME] | None, IN_WHOLE
    ] = None
    at_least: Annotated[Threshold | None, IN_WHOLE] = None
    at_most: Annotated[Threshold | None, IN_WHOLE] = None
    is_caller: Annotated[OwnField | None, IN_WHOLE] = None
    sql: Annotated[
        Annotated[tuple[Annotated[Statement, _Synonym, AnyCase], ...], OneOrMany, _SOME] | None, IN_WHOLE
    ] = None
    dialect: Annotated[Annotated[Dialect, _Synonym, AnyCase] | None, IN_WHOLE] = None
    tables: Annotated[Annotated[Words, _SOME] | None, IN_WHOLE] = None
    functions: Annotated[Words, IN_WHOLE] = ()
    """Those that a statement may call, besides the ones known to be harmless."""
    cel: Annotated[Annotated[Text, Field(max_length=4000), AfterValidator(_expression)] | None, IN_WHOLE] = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        given = [test for test in TESTS if getattr(self, test) is not None]
        if len(given) != 1 and given != ["at_least", "at_most"]:
            raise ValueError(f"Give exactly one of {', '.join(TESTS)}. For two tests, write two conditions.")
        if self.cel is not None and self.argument:
            raise ValueError("cel takes no argument: name it in the expression, as in args.limit <= 100.")
        if self.cel is None and not self.argument:
            raise ValueError("Say which argument to test.")
        if (self.dialect or self.tables or self.functions) and not self.sql:
            raise ValueError("dialect, tables and functions go with sql.")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("at_least is above at_most, so nothing could pass.")
        return self

    @property
    def test(self) -> str:
        return next(test for test in TESTS if getattr(self, test) is not None)


_COVERAGE = harmless("The review compares which tools and roles each rule covers, whatever has changed that.")


class _Covering(Entry):
    tools: Annotated[Words, Field(min_length=1), _COVERAGE]


if TYPE_CHECKING:
    _Excepting = _Covering
else:  # `except` cannot be written in a class body, and an alias would give the field two names.
    _Excepting = create_model("_Excepting", __base__=_Covering, **{"except": (Annotated[Words, _COVERAGE], ())})


class RulePolicy(_Excepting):
    """Governs what is in the calls of `roles` (all, if none is given) to `tools`, and in their results."""

    if_added = harmless("It only restricts. A value that it fixes in place of another is judged with the coverage.")
    if_removed = judged_by("rules.widenings:of_removal")

    roles: Annotated[tuple[Name, ...], OneOrMany, _COVERAGE] = ()
    after: Annotated[
        tuple[Alternatives, ...], OneOrMany, Field(max_length=20), judged_by("rules.widenings:of_after")
    ] = ()
    after_minutes: Annotated[Threshold, Field(gt=0, le=MOST_MINUTES), judged_by("rules.widenings:of_after_minutes")] = (
        24 * 60
    )
    """For how long a call counts as one of `after`."""
    require: Annotated[
        tuple[Requirement, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, dict) else value),
        Field(max_length=50),
        judged_by("rules.widenings:of_requirements"),
    ] = ()
    set: Annotated[
        dict[Word, Annotated[JsonValue, AfterValidator(_not_null)]], judged_by("rules.widenings:of_set")
    ] = {}
    mask: Annotated[tuple[Annotated[MaskKind, AnyCase], ...], OneOrMany, judged_by("rules.widenings:of_hidden")] = ()
    drop: Annotated[Words, judged_by("rules.widenings:of_hidden")] = ()
    patterns: Annotated[
        dict[PatternName, OwnPattern], Field(max_length=50), judged_by("rules.widenings:of_patterns")
    ] = {}
    refuse_secrets: Annotated[bool, judged_by("rules.widenings:of_secrets")] = False
    action: Annotated[Literal["deny", "confirm"], AnyCase, judged_by("rules.widenings:of_action")] = "deny"
    mode: Annotated[Literal["enforce", "observe"], AnyCase, judged_by("rules.widenings:of_mode")] = "enforce"
    message: Annotated[Annotated[Text, Field(max_length=500)] | None, WORDING] = None
    locked: Annotated[bool, when_off("Rule {key} is no longer locked, so a team that it binds may change it.")] = False
    """It is the installation's, even if it names only one team's tools or roles."""

    @model_validator(mode="after")
    def _fixes_values_always(self) -> Self:
        if self.set and self.after:
            raise ValueError("set hides a parameter from the start, so it cannot wait for after. Write two rules.")
        return self

    @property
    def excepted(self) -> tuple[str, ...]:
        patterns: tuple[str, ...] = getattr(self, "except")
        return patterns

    @property
    def is_enforced(self) -> bool:
        return self.mode == "enforce"

    @property
    def acts_on_every_call(self) -> bool:
        return not (self.require or self.set or self.hides or self.refuse_secrets)

    @property
    def hides(self) -> bool:
        return bool(self.mask or self.drop or self.patterns)

    @property
    def lasts(self) -> float:
        """In seconds."""
        return self.after_minutes * 60

    def binds(self, role: str) -> bool:
        return not self.roles or role in self.roles
