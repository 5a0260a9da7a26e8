"""Setups on real PostgreSQL and MySQL, among them dumps that the servers' own tools make."""

from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

import psycopg
import pytest

from conformance.brokers.runtimes import choice
from conformance.brokers.runtimes.programs import run_beside
from conformance.errors import InputError
from conformance.services.kinds import KINDS
from conformance.services.setup_files import read_setup

pytestmark = pytest.mark.xdist_group("sql-setups")


class Bench:
    def __init__(self, kind, server):
        self.kind, self.server = kind, server
        self.run = partial(run_beside, kind.server(), server)

    def tool(self, *command, input=""):
        finished = self.run(command, {"MYSQL_PWD": urlsplit(self.server.url).password}, input.encode())
        assert not finished.status, finished.errors
        return finished.output

    def database(self, folder, *files):
        (folder / "db").mkdir(exist_ok=True)
        for number, content in enumerate(files, 1):
            (folder / f"db/{number}.sql").write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return closing(self.kind.load()(self.server, read_setup(folder, "db", "setup"), self.run))


@contextmanager
def started(name):
    with closing(choice.create(KINDS[name].server(), "local")) as server:
        server.start()
        yield Bench(KINDS[name], server.broker)


@pytest.fixture(scope="module")
def postgres():
    with started("postgres") as bench:
        yield bench


@pytest.fixture(scope="module")
def mysql():
    with started("mysql") as bench:
        yield bench


SHOP = r"""
create role "Shop Owner"; create role reader; create database "my-shop" owner "Shop Owner";
alter database "my-shop" set search_path = sales, public; comment on database "my-shop" is 'a; b';
grant connect on database "my-shop" to reader;
\connect my-shop
create schema sales authorization "Shop Owner";
create table sales.notes (id serial primary key, note text);
alter table sales.notes owner to "Shop Owner"; grant select on sales.notes to reader;
insert into sales.notes (note) values ('it''s é'), (E'a\nb'), ('; drop database x;');
create function sales.noted() returns bigint language plpgsql as $$ begin return count(*) from sales.notes; end $$;
"""
PG_FORMS = ["", "--create --clean", "--clean --inserts", "-Fc", "-Ft", "-Z5 -ELATIN1", "-npublic -nsales"]


@pytest.fixture(scope="module")
def pg_dumps(postgres):
    url = postgres.server.url
    postgres.tool("psql", "--set=ON_ERROR_STOP=1", url, input=SHOP)
    shop = url.removesuffix("postgres") + "my-shop"
    dumps = {form: postgres.tool("pg_dump", *form.split(), shop) for form in PG_FORMS}
    postgres.tool(
        "psql", "--set=ON_ERROR_STOP=1", url, input='drop database "my-shop"; drop role reader, "Shop Owner"'
    )
    assert rb"\restrict" in dumps[""]
    return dumps


@pytest.mark.parametrize("form", PG_FORMS)
def test_what_pg_dump_makes(postgres, pg_dumps, tmp_path, form):
    with postgres.database(tmp_path, pg_dumps[form]) as database:
        assert database.rows("select note from sales.notes") == [
            ("it's é",),
            ("a\nb",),
            ("; drop database x;",),
        ]
        assert database.rows("select sales.noted()") == [(3,)]
        assert not database.rows("select from pg_database where datname = 'my-shop'")
        if "--create" in form:
            assert database.rows("show search_path") == [("sales, public",)]


def test_postgres_migrations_run_once_and_each_scenario_gets_a_copy(postgres, tmp_path):
    files = (
        "create role app; create database shop; grant all on database shop to app;\n\\c shop\ncreate table t (n float)",
        "lock table t; insert into t values (random()); grant select on t to absent",
        "insert into t values (1); create index concurrently on t (n);",
        "begin; insert into t values (2);",
    )
    with postgres.database(tmp_path, *files) as one, postgres.database(tmp_path, *files) as other:
        rows = one.rows("select n from t")
        with psycopg.connect(one.url(one.address)) as connection:
            connection.execute("delete from t")
        assert (other.rows("select n from t"), rows[1:]) == (rows, [(1,), (2,)])


def test_a_prepared_transaction_does_not_keep_its_database(postgres, tmp_path):
    with postgres.database(tmp_path, "create table t (n int)") as database:
        url = database.url(database.address)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("begin; insert into t values (1); prepare transaction 'it''s left'")
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        psycopg.connect(url)


MY_SHOP = """
create user app@'10.%'; grant all on *.* to app@'10.%';
create database orders collate utf8mb4_bin; use orders;
create table orders (id varchar(40), raw blob); create table log (id varchar(40));
create definer = app@'10.%' view listed as select orders.id from orders;
delimiter $$
create definer = app@'10.%' trigger logged after insert on orders for each row
begin insert into orders.log select max(orders.id) from orders; end$$
create definer = app@'10.%' function counted() returns int reads sql data
begin return (select count(*) from `orders`.`log`); end$$
delimiter ;
insert into orders values ('DEFINER=a@b é', x'00ff0d0a27');
"""


def test_what_mysqldump_makes(mysql, tmp_path):
    login = ("--no-defaults", "-h127.0.0.1", f"-P{mysql.server.address.port}", "-uconformance")
    login += ("--get-server-public-key", "--default-character-set=utf8mb4")
    purged = "set global gtid_purged = '+3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5';"
    mysql.tool("mysql", *login, input=f"{MY_SHOP} {purged}")
    dump = mysql.tool("mysqldump", *login, "--routines", "--add-drop-database", "--databases", "orders")
    mysql.tool("mysql", *login, input="drop database orders; drop user app@'10.%'")
    assert all(word in dump for word in (b"GTID_PURGED", b"DEFINER=`app`", b"DELIMITER", b"USE `orders`"))
    with mysql.database(tmp_path, dump) as one, mysql.database(tmp_path, dump) as other:
        to = one.variables(one.address)
        mysql.tool("mysql", *login, to["name"], input="insert into orders (id) values ('new')")
        assert [each.rows("select counted(), count(*) from listed") for each in (one, other)] == [
            [(2, 2)],
            [(1, 1)],
        ]
        assert other.rows("select * from orders") == [("DEFINER=a@b é", b"\0\xff\r\n'")]
        assert other.rows("select @@collation_database") == [("utf8mb4_bin",)]
        assert not other.rows("show databases like 'orders'")


def test_mysql_scripts_may_expect_a_database_and_make_users(mysql, tmp_path):
    files = (
        "/*M!999999\\- enable the sandbox mode */\ncreate user 'me'@'%'; grant create user on *.* to 'me'@'%';\n"
        "set sql_mode = 'NO_AUTO_CREATE_USER,NO_ZERO_DATE'; create table a (definer int);",
        "USE shop\ncreate table shop.b (n int); insert into a set definer = 1",
    )
    with mysql.database(tmp_path, *files) as database:
        assert (database.rows("show tables"), database.rows("table a")) == ([("a",), ("b",)], [(1,)])


def test_mysql_knows_time_zones(mysql, tmp_path):
    script = (
        "set time_zone = 'UTC'; create table t select hour(convert_tz('2030-07-01', 'UTC', 'Europe/Berlin'))"
    )
    with mysql.database(tmp_path, script) as database:
        assert database.rows("table t") == [(2,)]


@pytest.mark.parametrize(
    ("kind", "script", "message"),
    [
        ("postgres", "select 1;\n\n-- why\ninsert into absent\nvalues (1);", ' in line 4: relation "absent"'),
        ("postgres", "select 1;\n\0select 2;", " in line 2: it holds a NUL"),
        ("postgres", "\\c a\n\\c b\n", r": it uses several databases \(a, b\)"),
        ("postgres", "\n\\ir other.sql", r" in line 2: \\ir reaches outside"),
        ("postgres", "\n\\nonsense", " in line 2: invalid command"),
        ("postgres", "select 'open;\n", " in line 1: unterminated"),
        ("mysql", "select 1;\n\n-- why\ninsert into absent\nvalues (1);", " in line 4: Table .*absent"),
        ("mysql", "select 1;\n\0select 2;", " in line 2: it holds a NUL"),
        (
            "mysql",
            "create table a.t (n int); create table b.t (n int)",
            r": it uses several databases \(a, b\)",
        ),
    ],
)
def test_a_failure_names_the_file_and_line(request, tmp_path, kind, script, message):
    with pytest.raises(InputError, match=rf"setup \(db/2.sql\) failed{message}"):
        request.getfixturevalue(kind).database(tmp_path, "select 1;", script)
