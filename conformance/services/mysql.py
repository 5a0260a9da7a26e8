"""One scenario's database on the run's MySQL server."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import pymysql
from pymysql.constants import ER
from pymysql.converters import escape_string

from conformance.errors import BrokerError
from conformance.interfaces.servers import Address, Broker
from conformance.interfaces.services import Database, Part, Programs, QueryError, Setup
from conformance.services.addresses import with_jdbc
from conformance.services.mysql_template import Template
from conformance.services.tables import Table, Tables

_GREATEST = {"tinyint": 2**7, "smallint": 2**15, "mediumint": 2**23, "bigint": 2**63}


class ScenarioDatabase(Database):
    def __init__(self, server: Broker, setups: Sequence[Setup], run: Programs | None = None) -> None:
        self._server = server
        self._name = f"conformance_{uuid4().hex[:12]}"
        self._reader: pymysql.Connection[Any] | None = None
        self._observer: pymysql.Connection[Any] | None = None
        self._schema: dict[str, list[Any]] = {}
        self._tables = Tables(self._ask)
        self.address = server.address
        self.secrets = (urlsplit(server.url).password or "",)
        with ExitStack() as undo:
            undo.callback(self.close)
            try:
                # It may have to wait for another process's setup.
                with self._connect(read_timeout=None) as connection, connection.cursor() as admin:
                    if setups:
                        assert run
                        Template(admin, server, setups, run).copy_to(self._name)
                    else:
                        admin.execute(f"create database {self._name}")
            except pymysql.Error as error:
                raise BrokerError(f"MySQL cannot make a database for the scenario: {error}") from None
            undo.pop_all()

    def variables(self, address: Address) -> dict[str, str]:
        url = f"{self._server.url_via(address)}/{self._name}"
        return with_jdbc(url, "sslMode=DISABLED&allowPublicKeyRetrieval=true")

    def rows(self, query: str) -> list[object]:
        try:
            self._reader = self._reader or self._connect(
                database=self._name, init_command="set session transaction read only"
            )
            with self._reader.cursor() as cursor:
                cursor.execute(query)
                return list(cursor.fetchall())
        except pymysql.Error as error:
            raise QueryError(
                error.args[-1], early=error.args[0] in (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR)
            ) from None

    def parts(self, lasting: float) -> dict[str, Part]:
        tables = {}
        for name, columns in self._columns().items():
            pairs = ", ".join(f"'{escape_string(column)}', {_quoted(column)}" for column, *_ in columns)
            key = tuple(column for column, _, _, index, *_ in columns if index == "PRI")
            row = f"json_object({pairs})"
            # A sum of CRCs stays the same when two rows swap a value.
            checksum = f"sum(cast(conv(left(sha2({row}, 224), 12), 16, 10) as unsigned))"
            tables[name] = Table(_quoted(name), row, checksum, key)
        return self._tables.parts(tables)

    def sequences(self) -> list[tuple[str, int, int]]:
        return [
            (
                name,
                self._ask(f"select coalesce(max({_quoted(column)}), 0) from {_quoted(name)}")[0][0],
                greatest,
            )
            for name, columns in self._columns().items()
            for column, kind, *_, extra in columns
            if "auto_increment" in extra
            for greatest in [_GREATEST.get(re.split(r"\W", kind)[0], 2**31)]
        ]

    def move_sequence(self, name: str, value: int) -> None:
        self._ask(f"alter table {_quoted(name)} auto_increment = {value}")

    def _columns(self) -> dict[str, list[Any]]:
        """They are slow to list, and a schema seldom changes once the service has started."""
        tables = [name for name, kind in self._ask("show full tables") if kind == "BASE TABLE"]
        if tables != list(self._schema):
            self._schema = {name: self._ask(f"show columns from {_quoted(name)}") for name in tables}
        return self._schema

    def _ask(self, query: str) -> list[Any]:
        try:
            self._observer = self._observer or self._connect(
                database=self._name, init_command="set lock_wait_timeout = 1, time_zone = '+00:00'"
            )
            with self._observer.cursor() as cursor:
                cursor.execute(query)
                return list(cursor.fetchall())
        except pymysql.Error as error:
            self._schema = {}
            raise QueryError(error.args[-1]) from None

    def close(self) -> None:
        # A server that has gone cannot be tidied, and the scenario has already said so.
        with suppress(pymysql.Error):
            for each in filter(None, (self._reader, self._observer)):
                each.close()
            with self._connect() as connection, connection.cursor() as admin:
                # A prepared XA transaction keeps its locks, and does not say whose it is. Its database then stays.
                admin.execute("set lock_wait_timeout = 5, innodb_lock_wait_timeout = 1")
                admin.execute(f"drop database if exists {self._name}")

    def _connect(self, read_timeout: int | None = 40, **options: Any) -> "pymysql.Connection[Any]":
        url = urlsplit(self._server.url)
        return pymysql.Connection(
            host=self.address.host,
            port=self.address.port,
            user=url.username,
            password=url.password or "",
            autocommit=True,
            read_timeout=read_timeout,
            ssl_disabled=True,
            **options,
        )


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
