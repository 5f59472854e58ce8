import psycopg
import pytest

from registry.policy.rules.entry import Requirement
from registry.policy.rules.sql import judge_of
from tests.support.databases import postgres_url

READS = [
    "select * from orders",
    "SELECT o.id, o.total FROM public.ORDERS o WHERE o.total BETWEEN 1 AND 5 ORDER BY 1 DESC LIMIT 10 OFFSET 2;",
    'select count(*), count(distinct id) filter (where total > 1), round(avg(total), 2) from "orders" -- all',
    "select date_trunc('month', at), to_char(at, 'YYYY'), extract(year from at), sum(total) from orders group by at",
    "select id::text, cast(total as int), coalesce(note, ''), case when total > 1 then 'a' end from orders",
    "select id, rank() over (partition by note order by total), lag(total) over (order by id) from orders",
    "select string_agg(note, ', ' order by id), array_agg(id), json_agg(o), jsonb_build_object('a', 1) from orders o",
    "select data->>'a', data #>> '{a,b}', data @> '{}', note ilike '%x%', note ~ '^a', note || 'x' from orders",
    "select * from orders where at > now() - interval '7 days' and at < current_date and id = any(array[1, 2])",
    "select substring(note from 1 for 2), trim(note), position('a' in note), length(note), upper(note) from orders",
    "select percentile_cont(0.5) within group (order by total), max(at at time zone 'UTC') from orders",
    "with recent as (select * from orders), big as (select * from recent) select * from big, report_daily",
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) select * from n",
    "select id from orders union select id from report_daily except (select 1)",
    "select distinct on (note) * from orders o where exists (select 1 from report_daily r where r.id = o.id)",
    "select d.day, e.key from generate_series(1, 3) as d(day), orders, jsonb_each(data) e",
    "select 'delete from salaries; --', 'it''s' /* drop table orders */ from orders",
    "select pg_typeof(id), regexp_split_to_table(note, ',') from orders where note = 'Q'",
    "explain analyze select * from orders",
    "select 1; select 2 from orders; -- done",
]
REFUSED = [
    "",
    ";",
    "selec 1",
    "select * from",
    "delete from orders",
    "select 1; delete from orders",
    "commit; drop table orders",
    "with d as (delete from orders returning *) select * from d",
    "with u as (update orders set total = 0 returning *) select 1",
    "select * into report_copy from orders",
    "select * from orders for update",
    "select * from (select * from orders for share) t",
    "explain analyze delete from orders",
    "explain (analyze) select * from salaries",
    "create table report_x as select 1",
    "truncate orders",
    "copy orders to stdout",
    "set role postgres",
    "show all",
    "call sample()",
    "do 'begin end'",
    "select * from salaries",
    "select * from orders, salaries",
    "select (select max(amount) from salaries) from orders",
    "select * from orders order by (select 1 from salaries)",
    "select * from orders o, lateral (select * from salaries) s",
    "select id from orders union select amount from salaries",
    "select * from salaries as orders",
    "select * from only salaries",
    "select * from other.orders",
    "select * from report_x.salaries",
    'select * from "Orders"',
    "select * from pg_authid",
    "select * from information_schema.tables",
    "table salaries",
    'with "table" as (select 1) select * from (table salaries) t',
    "select 1 where 1 in (table salaries)",
    "with salaries as (select * from salaries) select * from salaries",
    "with a as (select * from salaries), salaries as (select 1) select * from a",
    "select * from (with salaries as (select 1) select 1) t, salaries",
    "(with salaries as (select 1 as amount) select * from salaries) union select amount from salaries",
    'with "Salaries" as (select 1) select * from salaries',
    "with salaries as (select 1) select * from public.salaries",
    "select pg_sleep(9)",
    "select nextval('s')",
    "select set_config('role', 'x', false)",
    "select query_to_xml('select * from salaries', true, true, '')",
    "select * from pg_ls_dir('.')",
    "select * from rows from (pg_ls_dir('.'))",
    "select * from orders, lateral pg_ls_dir('.')",
    "select count(*) filter (where pg_sleep(1) is null) from orders",
    "select other.lower('a')",
    "select * from other.generate_series(1, 2)",
    "select ('PG_VERSION'::text).pg_read_file",
    "select t.pg_read_file from unnest(array['PG_VERSION']) t",
    "select unnest.pg_read_file from unnest(array['PG_VERSION'])",
    "select t.pg_sleep from generate_series(9, 9) t",
    "select 1 --\r, amount from salaries",
    "select '\\', amount from salaries --'",
    "select 1 /* /* */ */, amount from salaries",
    "select 1 {# , amount from salaries #}",
    'select * from U&"s\\0061laries"',
    "select " + "(" * 5000 + "1" + ")" * 5000,
    "select 1" + " " * 50_000,
    ["select 1"],
]


def judge(**options):
    return judge_of(Requirement.model_validate({"argument": "sql", "sql": "read_only", **options}))


ONLY_REPORTS = judge(dialect="postgres", tables=["orders", "report_*"])


def test_everyday_reads_pass():
    assert {text: why for text in READS if (why := ONLY_REPORTS(text))} == {}


def test_writes_other_tables_unknown_functions_and_unclear_text_do_not():
    assert [text for text in REFUSED if ONLY_REPORTS(text) is None] == []


@pytest.mark.parametrize(
    ("options", "passes", "fails"),
    [
        ({}, "select * from anything", "select 1 # 2"),
        ({"functions": ["other.f"]}, "select other.f(1)", "select f(1)"),
        ({"tables": ["sales.*"], "dialect": "postgres"}, "select * from sales.a", "select * from a"),
        ({"tables": ["*"], "dialect": "postgres"}, "select * from a", "select * from pg_authid"),
        ({"dialect": "mysql"}, "select `a`, date_format(b, '%Y') from t", "select 1 /*!50000 into outfile 'x' */"),
        ({"dialect": "mysql"}, "select 1 -- note", "select 1 --1, sleep(9)"),
        ({"dialect": "mysql"}, "select ifnull(a, 0), year(b) from t", "select @a := load_file('x')"),
        ({"dialect": "sqlite", "tables": ["t"]}, "select strftime('%Y', a) from T", "select 1 in salaries"),
        ({"dialect": "duckdb"}, "select * from t", "select * from 'secrets.csv'"),
        ({"dialect": "tsql"}, "select top 3 * from t", "select next value for s"),
        (
            {"sql": ["insert"]},
            "insert into t (a) values (1)",
            "insert into t values (1) on conflict (a) do update set a = 2",
        ),
        ({"sql": ["insert"], "dialect": "sqlite"}, "insert into t values (1)", "insert or replace into t values (1)"),
        ({"sql": ["update"]}, "update t set a = 1", "select 1"),
        ({"sql": ["delete"], "tables": ["t"]}, "delete from t", "with u as (select 1) delete from u"),
    ],
)
def test_each_option_moves_the_line_where_it_says(options, passes, fails):
    assert judge(**options)(passes) is None
    assert judge(**options)(fails)


@pytest.mark.postgres
def test_postgresql_runs_what_passes_read_only_and_with_rights_to_those_tables_alone():
    with psycopg.connect(postgres_url()) as database, database.transaction(force_rollback=True):
        database.execute(
            "create table orders (id int, total numeric, at timestamptz, note text, data jsonb);"
            "create table report_daily (id int); create table salaries (amount int);"
            "create role sample_reporter; grant select on orders, report_daily to sample_reporter;"
            "set local role sample_reporter; set local transaction_read_only = on"
        )
        passed = [text for text in (*READS, *REFUSED) if ONLY_REPORTS(text) is None]
        for text in passed:
            database.execute(text)
        assert passed == READS


def test_numbered_placeholders_pass_in_postgresql_and_hide_nothing_between_them():
    judge = judge_of(Requirement(argument="sql", sql="read_only", dialect="postgres", tables=["orders"]))
    assert judge("select * from orders where id in ($1,$2) and note = $3::text") is None
    assert judge("select $1,$2, pg_sleep(9), $1,$2 from orders")
    assert judge("select $1+$2 a, (select 1 from salaries), $1+$2 b from orders")


@pytest.mark.parametrize(
    ("options", "passes", "fails"),
    [
        ({"sql": ["insert"], "dialect": "snowflake"}, "insert into t select 1", "insert overwrite into t select 1"),
        ({"dialect": "duckdb", "tables": ["t"]}, "select * from t where a glob 'x*'", "select * from glob('/srv/*')"),
        ({"dialect": "tsql"}, "select 1 [commit] from t o", "select * from t shutdown"),
        ({"dialect": "tsql"}, "select 1 total", "select 1 COMMIT"),
        (
            {"dialect": "clickhouse", "tables": ["t"]},
            "select 1 from t where a in (1) or a in (b, c)",
            "select 1 from t where a in (salaries)",
        ),
        ({"dialect": "clickhouse"}, "select * from t", "select * from t settings readonly = 0"),
    ],
)
def test_what_only_one_dialect_can_say_does_not_pass_as_something_milder(options, passes, fails):
    assert judge(**options)(passes) is None
    assert judge(**options)(fails)


@pytest.mark.parametrize(
    ("options", "passes", "fails"),
    [
        (
            {"dialect": "oracle", "tables": ["orders"]},
            'with Recent as (select * from "ORDERS") select * from "RECENT"',
            'with "salaries" as (select 1 a from orders) select * from salaries',
        ),
        (
            {"dialect": "snowflake", "tables": ["orders"]},
            'with Recent as (select * from "ORDERS") select * from "RECENT"',
            'with "salaries" as (select 1 a from orders) select * from salaries',
        ),
    ],
)
def test_a_database_that_folds_names_to_capitals_is_read_so(options, passes, fails):
    assert judge(**options)(passes) is None
    assert judge(**options)(fails)


@pytest.mark.parametrize(
    ("options", "passes", "fails"),
    [
        (
            {"dialect": "postgres"},
            "select 1 from t where to_tsvector(a) @@ to_tsquery('x')",
            "select 1 from t where a @@ pg_sleep(9)",
        ),
        ({"dialect": "oracle"}, "select decode(a, 1, 'x', 'y') from t", "select decode(a, 1, f(a), 'y') from t"),
        ({"dialect": "oracle", "tables": ["t"]}, "select 1 from DUAL", "select 1 from other.dual"),
        ({"dialect": "mysql", "tables": ["t"]}, "select 1 from dual", "select 1 from `dual`"),
    ],
)
def test_text_search_decode_and_dual_are_ordinary_reads(options, passes, fails):
    assert judge(**options)(passes) is None
    assert judge(**options)(fails)


@pytest.mark.parametrize("name", ["#orders", "##orders", "[#orders]", "dbo.#orders"])
def test_a_temporary_table_is_not_the_table_of_that_name(name):
    assert "#orders" in judge(dialect="tsql", tables=["orders"])(f"select * from {name}")
    assert judge(dialect="tsql", tables=["#*"])(f"select * from {name}") is None
    assert judge(dialect="tsql", tables=["#*"])("with #orders as (select 1 a) select * from orders")


@pytest.mark.parametrize("comment", ["-- why slow?\n", "/* a * b */", " /* a */ -- b\r\n\n"])
def test_a_comment_may_stand_before_explain(comment):
    assert ONLY_REPORTS(f"{comment}EXPLAIN select * from orders") is None
    assert ONLY_REPORTS(f"{comment}explain analyze delete from orders")
    assert ONLY_REPORTS(f"{comment}delete from orders; /* c */ explain select 1")
    assert ONLY_REPORTS(f"{comment}-- explain select 1 \n delete from orders")


@pytest.mark.parametrize(
    ("dialect", "text", "passes"),
    [
        ("mysql", "delete o from orders o where o.id = 1", True),
        ("mysql", "delete o, r from orders o join report_a r on r.id = o.id", True),
        ("tsql", "delete o from orders o", True),
        ("tsql", "update o set a = 1 from report_a r join orders as o on r.id = o.id", True),
        ("mysql", "delete orders from salaries orders", False),
        ("mysql", "delete o, salaries from orders o", False),
        ("mysql", "delete other.o from orders o", False),
        ("mysql", "delete O from orders o", False),
        ("tsql", "update o set a = 1 from salaries o", False),
        ("tsql", "update salaries set a = 1 from orders o", False),
        ("tsql", "update dbo.o set a = 1 from orders o", False),
        ("tsql", "update #o set a = 1 from orders o", False),
        ("tsql", "update o set a = 1 from (select * from orders o) x", False),
        ("tsql", "update o set a = (select 1 from orders o)", False),
        ("tsql", "update o set a = 1 from orders o pivot (sum(a) for b in (c)) p", False),
        ("tsql", "update o set a = 1 from orders o, o x", False),
        ("postgres", "update o set a = 1 from orders o", False),
    ],
)
def test_a_write_may_name_its_table_by_an_alias(dialect, text, passes):
    assert (judge(sql=["update", "delete"], dialect=dialect, tables=["orders", "report_*"])(text) is None) is passes
