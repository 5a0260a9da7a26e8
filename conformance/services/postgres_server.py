"""PostgreSQL, tuned for data that is thrown away."""

import secrets
import socket
import struct
from collections.abc import Mapping
from pathlib import PurePath

from conformance.interfaces.servers import Address, Broker, CondaPackage, Image, Launch, Layout, ServerSpec

USER = "conformance"
PROTOCOL_3 = 3 << 16
INITDB_OPTIONS = ("--encoding=UTF8", "--locale=C", "--no-sync")

# PostgreSQL refuses to run as root. As nobody it needs one capability, to reach the files in root's folders.
_NOT_AS_ROOT = """
[ "$(id -u)" = 0 ] || exec "$@"
command -v setpriv >/dev/null || { echo "As root, PostgreSQL needs setpriv from util-linux." >&2; exit 1; }
exec setpriv --reuid=65534 --regid=65534 --clear-groups --securebits=+no_setuid_fixup \
    --inh-caps=+dac_override --ambient-caps=+dac_override "$@"
"""


class PostgresServer(ServerSpec):
    name = "postgres"
    version = "17.6"
    package = CondaPackage((f"postgresql=={version}",))
    image = Image(f"postgres:{version}", PurePath("/usr/lib/postgresql/17"))

    def __init__(self) -> None:
        # A superuser can run programs, so the machine's other users must not get in.
        self._password = secrets.token_hex(12)

    def files(self, layout: Layout) -> Mapping[str, str]:
        return {"password": self._password, "hba.conf": "host all all all scram-sha-256\n"}

    def prepare(self, layout: Layout) -> list[str]:
        return _command(
            "initdb",
            layout,
            f"--username={USER}",
            f"--pwfile={layout.config / 'password'}",
            "--auth=scram-sha-256",
            *INITDB_OPTIONS,
        )

    def command(self, layout: Layout) -> list[str]:
        own = ("--unix_socket_directories=", f"--hba_file={layout.config / 'hba.conf'}")
        return _command("postgres", layout, *_options(layout), *own)

    def launch(self, layout: Layout) -> Launch:
        environment = {
            "POSTGRES_USER": USER,
            "POSTGRES_PASSWORD": self._password,
            "POSTGRES_DB": "postgres",
            "POSTGRES_INITDB_ARGS": " ".join(INITDB_OPTIONS),
        }
        return Launch(_options(layout), environment)

    def url(self, address: Address) -> str:
        return f"postgresql://{USER}:{self._password}@{address}/postgres"

    def ready(self, broker: Broker) -> bool:
        """While it starts, it answers with an error instead of asking for the password."""
        parameters = f"user\0{USER}\0database\0postgres\0\0".encode()
        with socket.create_connection(broker.address, timeout=2) as connection:
            connection.sendall(struct.pack("!II", 8 + len(parameters), PROTOCOL_3) + parameters)
            return connection.recv(1) == b"R"


def _options(layout: Layout) -> list[str]:
    settings = {
        "listen_addresses": layout.bind,
        "port": layout.ports["client"],
        "max_connections": 300,
        "max_prepared_transactions": 300,
        "shared_buffers": "32MB",
        # The server ends by SIGKILL, which would leave these segments behind in /dev/shm.
        "dynamic_shared_memory_type": "mmap",
        # Only its clients are made to crash.
        "fsync": "off",
        "full_page_writes": "off",
        "jit": "off",
    }
    return [f"--{name}={value}" for name, value in settings.items()]


def _command(program: str, layout: Layout, *arguments: str) -> list[str]:
    # A folder that initdb makes itself has the owner and the mode that the server insists on.
    return ["sh", "-c", _NOT_AS_ROOT, "sh", program, "-D", str(layout.data / "cluster"), *arguments]
