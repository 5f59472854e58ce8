"""What an SQL statement does and which tables it touches. Whatever is not understood is refused."""

import fnmatch
import logging
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from sqlglot import Dialect, TokenType, exp

from registry.policy.rules.entry import Requirement
from registry.policy.text.jsontext import storable

MAX_CHARACTERS = 50_000
_MAX_KEPT_CHARACTERS = 2000
# It would warn with the text of each statement that it does not know.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

HARMLESS = frozenset(
    """
    abs acos age all any any_value approx_count_distinct array array_agg array_append array_cat array_length
    array_position array_remove array_to_json array_to_string ascii asin atan atan2 avg bit_and bit_length bit_or
    bool_and bool_or btrim cardinality case cast cbrt ceil ceiling char char_length character_length charindex chr
    coalesce collate concat concat_ws convert corr cos count count_if countif covar_pop covar_samp cume_dist curdate
    current_database current_date current_datetime current_schema current_time current_timestamp current_user date
    date_add date_bin date_diff date_format date_part date_sub date_trunc dateadd datediff datepart datetime day dayname
    dayofmonth dayofweek dayofyear decode degrees dense_rank div encode ends_with every exists exp extract first_value
    floor format from_unixtime generate_series getdate greatest group_concat grouping hex hour if iff ifnull iif
    initcap instr isnull json json_agg json_array json_array_agg json_array_elements json_array_elements_text
    json_array_length json_arrayagg json_build_array json_build_object json_each json_each_text json_extract
    json_extract_path json_extract_path_text json_group_array json_group_object json_object json_object_agg
    json_object_keys json_type json_typeof json_unquote json_value jsonb_agg jsonb_array_elements
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
    jsonb_extract_path jsonb_extract_path_text jsonb_object_agg jsonb_object_keys jsonb_pretty jsonb_set jsonb_typeof
    julianday lag last_day last_value lcase lead least left len length listagg ln localtime localtimestamp locate log
    log10 log2 lower lpad ltrim make_date make_interval make_time make_timestamp max md5 median min minute mod mode
    month monthname now nth_value ntile nullif nvl octet_length overlay percent_rank percentile_cont percentile_disc pi
    plainto_tsquery position pow power printf quarter radians rand random rank regexp_like regexp_match regexp_matches
    regexp_replace regexp_split_to_array regexp_substr replace reverse right round row row_number row_to_json rpad rtrim
    safe_cast safe_divide second sign sin some split_part sqrt starts_with stddev stddev_pop stddev_samp str_position
    str_to_date strftime string_agg string_to_array strpos substr substring substring_index sum tan time timestamp
    timestampdiff timezone to_char to_date to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector total
    translate trim trunc truncate try_cast ts_rank typeof ucase unix_timestamp unixepoch unnest upper var_pop var_samp
    variance version week weekday width_bucket year
    array_dims array_lower array_ndims array_positions array_prepend array_replace array_upper clock_timestamp gcd
    gen_random_uuid generate_subscripts isfinite json_strip_nulls json_to_record json_to_recordset jsonb_path_exists
    jsonb_path_match jsonb_path_query jsonb_path_query_array jsonb_path_query_first jsonb_strip_nulls jsonb_to_record
    jsonb_to_recordset justify_days justify_hours justify_interval lcm make_timestamptz num_nonnulls num_nulls
    pg_size_pretty pg_typeof regexp_count regexp_instr regexp_split_to_table regr_intercept regr_r2 regr_slope
    statement_timestamp string_to_table trim_scale ts_headline websearch_to_tsquery
    """.split()  # noqa: SIM905
)
"""Built-in functions that compute from their arguments, and reach no table, file, setting or lock."""
_SYNTAX = (
    exp.Binary,
    exp.TsOrDsToDate,
    exp.TsOrDsToTimestamp,
    exp.TimeStrToTime,
    exp.JSONObject,
    exp.JSONArrayAgg,
    exp.MatchAgainst,
    exp.DecodeCase,
)
"""Operators and conversions that sqlglot writes as functions."""

# Databases, and their settings, differ on where these end: what is a comment or a string to us could be run by them.
_UNCLEAR = r"""[\x00-\x08\x0b\x0c\x0e-\x1f]|\r(?!\n)|\\['"]|/\*(?:[!+/]|M!)|\*/\*|\{[#%]|\$\w*+\$|\b[uU]&["']"""
_ORACLE_QUOTE = r"\b[nN]?[qQ]'"
_UNCLEAR_IN = {
    "postgres": re.compile(_UNCLEAR),
    "mysql": re.compile(rf"{_UNCLEAR}|--[^ \t\r\n]"),
    "oracle": re.compile(rf"{_UNCLEAR}|{_ORACLE_QUOTE}"),
    None: re.compile(rf"{_UNCLEAR}|{_ORACLE_QUOTE}|--[^ \t\r\n]|[#`\[]"),
}
_BLANK = r"(?>\s+|--[^\n]*\n|/\*(?s:.*?)\*/)*"
_EXPLAIN = re.compile(rf"(?i){_BLANK}explain\s+(?:\([a-z, ]*\)\s*|(?:analy[sz]e|verbose|query plan)\s+)*")
_WRITES: dict[type, str] = {exp.Insert: "insert", exp.Update: "update", exp.Delete: "delete"}
_NEVER: dict[type, str] = {
    exp.Into: "writes with INTO",
    exp.Lock: "locks rows",
    exp.WithTableHint: "has a table hint",
    exp.PropertyEQ: "assigns a variable",
    exp.Parameter: "has a variable or a placeholder",
    exp.SessionParameter: "reads a setting",
    exp.Operator: "names an operator",
}
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "sqlite": "main", "duckdb": "main", "tsql": "dbo"}
_STATEMENTS_OF_ONE_WORD = {"shutdown", "checkpoint", "reconfigure", "commit", "rollback", "revert", "setuser"}
"""T-SQL needs no semicolon before one, so sqlglot takes it for an alias."""
_FOLD_TO_CAPITALS = ("oracle", "snowflake")
_COLUMNS_OF_FUNCTIONS = {"key", "value", "ordinality", "*"}


def judge_of(requirement: Requirement) -> Callable[[Any], str | None]:
    """A function that says what is wrong with a statement, or gives None."""
    judge = partial(_objection, requirement)
    remembering = lru_cache(maxsize=256)(judge)

    def objection(text: Any) -> str | None:
        if not isinstance(text, str):
            return "is not text"
        if len(text) > MAX_CHARACTERS:
            return f"is over {MAX_CHARACTERS:,} characters long"
        return remembering(text) if len(text) <= _MAX_KEPT_CHARACTERS else judge(text)

    return objection


def _objection(requirement: Requirement, text: str) -> str | None:
    unclear = _UNCLEAR_IN.get(requirement.dialect, _UNCLEAR_IN["postgres"]).search(text)
    if unclear or any("/*" in part for part in (it.partition("/*")[2] for it in text.split("*/"))):
        return f"has {unclear[0] if unclear else 'a nested comment'!r}, which databases read in different ways"
    if explained := _EXPLAIN.match(text):
        text = text[explained.end() :]
    try:
        dialect = Dialect.get_or_raise(requirement.dialect)
        tokens = dialect.tokenize(text)
        statements = [it for it in dialect.parser().parse(tokens, text) if it and not isinstance(it, exp.Semicolon)]
    except Exception:  # Besides its own errors, the parser runs out of stack, and trips over odd input.
        return "does not parse as SQL"
    if not statements:
        return "holds no statement"
    if any(token.token_type == TokenType.HEREDOC_STRING for token in tokens):
        return "has text between dollar signs, which databases read in different ways. Put a space before each $"
    for statement in statements:
        if not isinstance(statement, (exp.Query, exp.Values, *_WRITES)):
            return "is a kind of statement that is not allowed"
        if "#" in text:
            _restore_marks(statement)
        if fault := next(_faults(requirement, statement, text), None):
            return fault
    # sqlglot takes `(TABLE secrets)` for a table that is called TABLE.
    return "uses the word TABLE" if any(token.token_type == TokenType.TABLE for token in tokens) else None


def _restore_marks(statement: exp.Expr) -> None:
    """sqlglot takes the # off the name of a temporary table in T-SQL."""
    for name in statement.find_all(exp.Identifier):
        if marks := "##" if name.args.get("global_") else "#" if name.args.get("temporary") else "":
            name.set("this", marks + name.name)


def _faults(requirement: Requirement, statement: exp.Expr, text: str) -> Iterator[str]:
    allowed = requirement.sql or ()
    if "read_only" not in allowed and type(statement) not in _WRITES:
        yield "is a SELECT"
    for node in statement.walk():
        if (kind := _kind_of_write(node)) and kind not in allowed:
            yield f"does {'an' if kind[0] in 'aeiou' else 'a'} {kind.upper()}"
        elif type(node) in _NEVER and not _is_bound_value(requirement, node):
            yield _NEVER[type(node)]
        elif isinstance(node, exp.In) and node.args.get("field"):
            yield "has IN without parentheses"
        elif fault := _fault_in_dialect(requirement.dialect, node):
            yield fault
        elif isinstance(node, exp.Table):
            yield from _table_faults(requirement, node)
        elif (name := _function_called(node, text)) and not _is_harmless(name, requirement):
            yield f"calls {storable(name, 60)}, which is not known to be harmless"
    for name in _called_as_columns(statement):
        if not _is_harmless(name, requirement):
            yield f"may call {storable(name, 60)} as a function. Name the columns, as in AS t(name)"


def _fault_in_dialect(dialect: str | None, node: exp.Expr) -> str | None:
    if dialect == "tsql" and isinstance(node, exp.Identifier) and isinstance(node.parent, exp.Alias | exp.TableAlias):
        is_statement = not node.quoted and node.name.lower() in _STATEMENTS_OF_ONE_WORD
        return f"has {node.name.upper()}, which is a statement of its own" if is_statement else None
    if dialect == "clickhouse" and node.args.get("settings"):
        return "changes a setting"
    if dialect == "clickhouse" and isinstance(node, exp.In) and len(node.expressions) == 1:
        is_name = isinstance(node.expressions[0].unnest(), exp.Column)
        return "has IN with one name, which may be a table's" if is_name else None
    return None


def _is_bound_value(requirement: Requirement, node: exp.Expr) -> bool:
    """PostgreSQL's $1, whose value is sent beside the statement and is never read as SQL."""
    is_numbered = isinstance(node, exp.Parameter) and isinstance(node.this, exp.Literal) and node.this.is_int
    return is_numbered and requirement.dialect in ("postgres", "redshift", "duckdb")


def _kind_of_write(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Insert) and str(node.args.get("alternative")).lower() == "replace":
        return "replace"
    if isinstance(node, exp.Insert) and node.args.get("overwrite"):
        return "overwrite"
    if isinstance(node, exp.OnConflict) and node.expressions:
        return "update"
    if isinstance(node, exp.DML | exp.DDL | exp.Command | exp.Drop | exp.Alter):
        return _WRITES.get(type(node), node.key)
    return None


def _is_harmless(name: str, requirement: Requirement) -> bool:
    return name.removeprefix("pg_catalog.") in HARMLESS or name in map(str.lower, requirement.functions)


def _function_called(node: exp.Expr, text: str) -> str | None:
    """Its name as it is written, with its schema: sqlglot gives one class to functions of several names."""
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return node.expression.name.lower()  # PostgreSQL reads (x).f as f(x).
    if isinstance(node, exp.Column) and node.name.lower() == "nextval":
        return "nextval"
    if not isinstance(node, exp.Func):
        return None
    if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc):
        name = node.name
    elif "start" in node.meta:
        name = text[node.meta["start"] : node.meta["end"] + 1]
    elif isinstance(node, _SYNTAX):
        return None
    else:
        name = node.sql_name()
    parent = node.parent
    if isinstance(parent, exp.Dot) and node is parent.expression:
        name = f"{parent.this.sql()}.{name}"
    elif isinstance(parent, exp.Table) and parent.db:
        name = f"{parent.db}.{name}"
    return name.lower()


def _called_as_columns(statement: exp.Expr) -> Iterator[str]:
    """Where `t` is a function's rows, PostgreSQL reads `t.f` as `f(t)`."""
    sources = [
        it
        for it in statement.find_all(exp.Table, exp.Unnest, exp.Lateral)
        if not isinstance(it.this, exp.Identifier | exp.Subquery)
    ]
    if not sources:
        return
    for column in statement.find_all(exp.Column):
        table, name = column.table.lower(), column.name.lower()
        for source in sources:
            is_its = table == source.alias.lower() if source.alias else table in HARMLESS
            if is_its and name not in {table, *map(str.lower, source.alias_column_names), *_COLUMNS_OF_FUNCTIONS}:
                yield name


def _table_faults(requirement: Requirement, table: exp.Table) -> Iterator[str]:
    if isinstance(table.this, exp.Func):
        return  # It is judged as a function.
    parts = table.parts
    if requirement.dialect in ("oracle", "mysql") and [it.sql().lower() for it in parts] == ["dual"]:
        return  # It stands for no table.
    if not parts or not all(isinstance(it, exp.Identifier) and not re.search(r"[./\\:@]", it.name) for it in parts):
        yield "reads from something that is not a plain table"
    elif requirement.tables and not (
        _is_named_query(requirement, table)
        or _is_aliased_target(requirement.dialect, table)
        or any(_is_table(requirement, parts, it) for it in requirement.tables)
    ):
        yield f"touches the table {storable('.'.join(part.name for part in parts), 100)}"


def _is_aliased_target(dialect: str | None, table: exp.Table) -> bool:
    """The first `o` of `DELETE o FROM orders o`, or of T-SQL's `UPDATE o ... FROM orders o`. The other is judged."""
    write = table.parent
    if isinstance(write, exp.Delete) and table.arg_key == "tables" and dialect in ("mysql", "tsql"):
        first = write.this
    elif isinstance(write, exp.Update) and table.arg_key == "this" and dialect == "tsql" and write.args.get("from_"):
        first = write.args["from_"].this
    else:
        return False
    if len(table.parts) > 1 or table.alias or write.find(exp.Pivot):  # PIVOT hides the aliases before it.
        return False
    sources = [first, *(join.this for join in first.args.get("joins") or ())]
    return any(isinstance(it, exp.Table) and it.alias == table.name for it in sources)


def _as_resolved(requirement: Requirement, name: exp.Expr) -> str:
    if not _folds(requirement, name):
        return name.name
    return name.name.upper() if requirement.dialect in _FOLD_TO_CAPITALS else name.name.lower()


def _folds(requirement: Requirement, name: exp.Expr) -> bool:
    if requirement.dialect in ("mysql", "bigquery", "clickhouse") or not name.name.isascii():
        return False
    if requirement.dialect in _FOLD_TO_CAPITALS and name.name.isupper():
        return True
    return requirement.dialect in ("sqlite", "duckdb") or not name.args.get("quoted")


def _is_table(requirement: Requirement, parts: list[exp.Expr], pattern: str) -> bool:
    """Part by part, so that `report_*` is not every table in a schema `report_x`."""
    names = [(part.name.lower(), True) if _folds(requirement, part) else (part.name, False) for part in parts]
    wanted, default = pattern.split("."), _DEFAULT_SCHEMAS.get(requirement.dialect or "", "")
    if len(names) == 1:
        names.insert(0, ("pg_catalog" if names[0][0].startswith("pg_") else default, True))
    if len(wanted) == 1:
        wanted.insert(0, "pg_catalog" if pattern.startswith("pg_") else default)
    return len(names) == len(wanted) and all(
        fnmatch.fnmatchcase(name, glob.lower() if folds else glob)
        for (name, folds), glob in zip(names, wanted, strict=True)
    )


def _is_named_query(requirement: Requirement, table: exp.Table) -> bool:
    """Whether a WITH that is in scope gives this name. Inside its own definition, the name is still the table's."""
    is_written = isinstance(table.parent, exp.DML | exp.Schema) and table.arg_key in ("this", "tables")
    if table.db or is_written:
        return False
    name = _as_resolved(requirement, table.this)
    child: exp.Expr = table
    while (parent := child.parent) is not None:
        if isinstance(parent, exp.With):
            recursive = parent.args.get("recursive")
            visible = parent.expressions[: (child.index or 0) + bool(recursive)]
        else:
            own = parent.args.get("with_")
            visible = own.expressions if own and own is not child else []
        if any(_as_resolved(requirement, it.args["alias"].this) == name for it in visible):
            return True
        child = parent
    return False
