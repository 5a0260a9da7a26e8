"""MySQL, tuned for data that is thrown away."""

import secrets
import socket
from collections.abc import Mapping
from pathlib import PurePath

from conformance.interfaces.servers import Address, Broker, CondaPackage, Image, Launch, Layout, ServerSpec

USER = "conformance"
PROTOCOL_10 = b"\x0a"
# MariaDB takes these too.
_THROWAWAY = (
    "--skip-log-bin",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=OFF",
    "--innodb-buffer-pool-size=64M",
)
# Without these tables it knows no time zone by name, not even UTC. Its tool reads only the "fat" form of a zone's
# file, and takes the usual one for a zone with no offset.
_WITH_TIME_ZONES = """
source=$1 zones=$2; shift 2
zic -b fat -d "$zones" "$source" && { echo 'use mysql;'; mysql_tzinfo_to_sql "$zones"; } >"$zones.sql" &&
    exec "$@" --init-file="$zones.sql"
"""


class MysqlServer(ServerSpec):
    name = "mysql"
    version = "9.6"
    package = CondaPackage((f"mysql-server {version}.*", f"mysql-client {version}.*", "tzdata", "tzcode"))
    image = Image(f"mysql:{version}", PurePath("/usr"))

    def __init__(self) -> None:
        self._password = secrets.token_hex(12)

    def files(self, layout: Layout) -> Mapping[str, str]:
        # Its root has no password, so the machine's other users must not get in as that.
        return {"users.sql": f"{self._account()}alter user 'root'@'localhost' account lock;\n"}

    def prepare(self, layout: Layout) -> list[str]:
        files = (layout.home / "share/zoneinfo/tzdata.zi", layout.config / "zones")
        initialize = _command(layout, "--initialize-insecure")
        return ["sh", "-c", _WITH_TIME_ZONES, "sh", *map(str, files), *initialize]

    def command(self, layout: Layout) -> list[str]:
        return _command(layout, *_serving(layout), f"--init-file={layout.config / 'users.sql'}", "--socket=")

    def launch(self, layout: Layout) -> Launch:
        # The entry point puts its own server in front, which may be MariaDB's, and loads the time zones.
        return Launch(
            # The last is how MariaDB does without TLS.
            [*_THROWAWAY, *_serving(layout), "--loose-skip-ssl"],
            {"MYSQL_ROOT_PASSWORD": self._password, "MYSQL_ROOT_HOST": "localhost"},
            {"/docker-entrypoint-initdb.d/conformance.sql": self._account()},
        )

    def url(self, address: Address) -> str:
        return f"mysql://{USER}:{self._password}@{address}"

    def ready(self, broker: Broker) -> bool:
        with socket.create_connection(broker.address, timeout=2) as connection:
            return connection.recv(5)[4:] == PROTOCOL_10

    def _account(self) -> str:
        return (
            f"create user '{USER}'@'%' identified by '{self._password}';\n"
            f"grant all on *.* to '{USER}'@'%' with grant option;\n"
        )


def _serving(layout: Layout) -> list[str]:
    return [
        f"--bind-address={layout.bind}",
        f"--port={layout.ports['client']}",
        "--loose-mysqlx=OFF",
        # The relay has to read what passes.
        "--tls-version=",
        "--skip-name-resolve",
        "--max-connections=500",
        # The outcome of a setup is kept as one value.
        "--max-allowed-packet=1G",
    ]


def _command(layout: Layout, *arguments: str) -> list[str]:
    return [
        "mysqld",
        "--no-defaults",
        # It refuses to run as root without this, and ignores it otherwise.
        "--user=root",
        f"--datadir={layout.data / 'databases'}",
        f"--tmpdir={layout.config}",
        *_THROWAWAY,
        *arguments,
    ]
