"""Runs setups once for a server, with psql, into a database of which each scenario gets a copy."""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

from conformance.errors import BrokerError, InputError
from conformance.interfaces.servers import Broker
from conformance.interfaces.services import Finished, Programs, Setup, digest_of
from conformance.services.postgres_script import Script

_FAILURE = re.compile(r"^psql:<stdin>:(\d+): (?:ERROR|FATAL|error): +(?:([0-9A-Z]{5}): )?(.*)", re.M | re.S)
_MISSING_ROLE = re.compile(r'role "(.+)" does not exist')
# It needs what came before to be committed, or commits by itself.
_NOT_IN_A_TRANSACTION = ("25001", "55P04", "2D000", "55006")
# A copy gets neither the settings of a database nor its owner and grants.
_COPY_PROPERTIES = """
    with old as (select * from pg_database where datname = %(template)s), new as (
        update pg_database d set datdba = old.datdba, datacl = old.datacl from old
        where d.datname = %(copy)s returning d.oid
    )
    insert into pg_db_role_setting
    select new.oid, setrole, setconfig from new, old join pg_db_role_setting on setdatabase = old.oid
"""


class _MissingRoleError(InputError):
    role: str


class Template:
    def __init__(
        self, admin: psycopg.Connection, server: Broker, setups: Sequence[Setup], run: Programs
    ) -> None:
        self._admin = admin
        self._server = server
        self._setups = setups
        self._run = run
        self._name = f"template_{digest_of(setups)}"

    def copy_to(self, name: str) -> None:
        if not self._is_complete():
            # Until the connection ends. One for all setups, since they share the server's roles.
            self._admin.execute("select pg_advisory_lock(1)")
            if not self._is_complete():
                self._build()
        self._admin.execute(f"create database {name} template {self._name}".encode())
        self._admin.execute(_COPY_PROPERTIES, {"template": self._name, "copy": name})

    def _is_complete(self) -> bool:
        query = "select from pg_database where datname = %s and not datallowconn"
        return bool(self._admin.execute(query, [self._name]).rowcount)

    def _build(self) -> None:
        scripts = [Script(self._unpacked(setup)) for setup in self._setups]
        databases: set[str] = set()
        for script in scripts:
            databases |= script.databases
            script.setup.require_one_database(databases)
        made: set[str] = set()
        while True:
            self._admin.execute(f"drop database if exists {self._name} with (force)".encode())
            self._admin.execute(f"create database {self._name}".encode())
            try:
                for script in scripts:
                    self._apply(script)
                break
            except _MissingRoleError as missing:
                if missing.role in made:
                    raise
                made.add(missing.role)
                # What it may do is not in a dump, and its views and functions have to work.
                self._admin.execute(sql.SQL("create role {} superuser").format(sql.Identifier(missing.role)))
        # A database cannot be copied while anything is connected, such as an extension's worker.
        self._admin.execute(f"alter database {self._name} allow_connections false".encode())
        self._admin.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity where datname = %s", [self._name]
        )

    def _unpacked(self, setup: Setup) -> Setup:
        """pg_dump's custom and tar formats become plain SQL."""
        if not setup.text.startswith(("PGDMP", "toc.dat\0")):
            return setup
        restored = self._run(["pg_restore", "--file=-"], {}, setup.text.encode(errors="surrogateescape"))
        if restored.status:
            raise setup.failure(restored.errors.strip())
        return Setup(
            restored.output.decode(errors="surrogateescape"), f"pg_restore's script of {setup.origin}"
        )

    def _apply(self, script: Script) -> None:
        """In one transaction where that can be, as migration tools do."""
        text = script.aimed_at(self._name)
        finished = self._psql(text, "--command=commit" if script.divided else "--single-transaction")
        failure = _FAILURE.search(finished.errors)
        if failure and failure[2] in _NOT_IN_A_TRANSACTION and not script.divided:
            finished = self._psql(text)
            failure = _FAILURE.search(finished.errors)
        if not finished.status:
            return
        if not failure and "ERROR:" not in finished.errors:
            raise BrokerError(f"psql cannot run {script.setup.origin}: {finished.errors.strip()}")
        # A deferred constraint fails at the commit, which has no line.
        said = (failure[3] if failure else finished.errors).partition("\nLOCATION:")[0].strip()
        error = script.setup.failure(said, script.first_line(int(failure[1])) if failure else None)
        if role := _MISSING_ROLE.match(said):
            error = _MissingRoleError(str(error))
            error.role = role[1]
        raise error

    def _psql(self, text: bytes, *options: str) -> Finished:
        url = urlsplit(self._server.url)
        environment = {
            "PGHOST": self._server.host,
            "PGPORT": str(self._server.address.port),
            "PGUSER": url.username or "",
            "PGPASSWORD": url.password or "",
            "PGDATABASE": self._name,
            "PGCLIENTENCODING": "UTF8",
            "LC_ALL": "C",
        }
        quiet = ["--no-psqlrc", "--no-password", "--quiet", "--output=/dev/null"]
        strict = ["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=verbose"]
        return self._run(["psql", *quiet, *strict, "--file=-", *options], environment, text)
