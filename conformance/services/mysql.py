"""One scenario's database on the run's MySQL server."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import pymysql
from pymysql.constants import ER

from conformance.errors import BrokerError
from conformance.interfaces.servers import Address, Broker
from conformance.interfaces.services import Database, Programs, QueryError, Setup
from conformance.services.addresses import with_jdbc
from conformance.services.mysql_template import Template


class ScenarioDatabase(Database):
    def __init__(self, server: Broker, setups: Sequence[Setup], run: Programs | None = None) -> None:
        self._server = server
        self._name = f"conformance_{uuid4().hex[:12]}"
        self._reader: pymysql.Connection[Any] | None = None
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

    def close(self) -> None:
        # A server that has gone cannot be tidied, and the scenario has already said so.
        with suppress(pymysql.Error):
            if self._reader:
                self._reader.close()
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
