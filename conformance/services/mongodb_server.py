"""MongoDB as a replica set of one, since transactions need that."""

import socket
import struct
from pathlib import PurePath

from conformance.interfaces.servers import Address, Broker, CondaPackage, Image, Launch, Layout, ServerSpec

REPLICA_SET = "conformance"
OP_MSG = 2013


class MongoServer(ServerSpec):
    name = "mongodb"
    version = "8.3"
    package = CondaPackage((f"mongodb {version}.*",))
    image = Image(f"mongo:{version}", PurePath("/usr"))

    def command(self, layout: Layout) -> list[str]:
        return [
            "mongod",
            f"--bind_ip={layout.bind}",
            f"--port={layout.ports['client']}",
            f"--dbpath={layout.data}",
            f"--replSet={REPLICA_SET}",
            "--nounixsocket",
            "--quiet",
            "--wiredTigerCacheSizeGB=0.25",
            # The relay has to read what passes.
            "--networkMessageCompressors=disabled",
            "--setParameter=diagnosticDataCollectionEnabled=false",
        ]

    def launch(self, layout: Layout) -> Launch:
        # The image sets 0 for its allocator's caches, with which MongoDB 8 exits on some kernels from 6.19 on.
        return Launch(self.command(layout)[1:], {"GLIBC_TUNABLES": "glibc.pthread.rseq=1"})

    def url(self, address: Address) -> str:
        # Otherwise a driver would go on to the address that the server gives as its own.
        return f"mongodb://{address}/conformance?directConnection=true"

    def ready(self, broker: Broker) -> bool:
        """Any answer will do, also the one to an empty command."""
        body = struct.pack("<IBiB", 0, 0, 5, 0)
        with socket.create_connection(broker.address, timeout=2) as connection:
            connection.sendall(struct.pack("<iiii", 16 + len(body), 1, 0, OP_MSG) + body)
            return bool(connection.recv(1))
