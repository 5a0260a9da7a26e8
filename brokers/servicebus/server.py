"""What stands for Azure Service Bus on each runtime: the stand-in, Microsoft's emulator, or a namespace."""

import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from importlib.util import find_spec
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import TYPE_CHECKING

from conformance.brokers.runtimes.choice import Composed
from conformance.brokers.servicebus.namespace import Namespace, tls_context
from conformance.brokers.servicebus.options import ServiceBusOptions
from conformance.sdk import Address, Broker, BrokerError, Image, InputError, Layout, Location, Server

if TYPE_CHECKING:
    from conformance.brokers.runtimes.engine import Engine

# The emulator's documented policy and key. The stand-in takes them too.
DEVELOPMENT = Namespace("localhost", None, "RootManageSharedAccessKey", "SAS_KEY_VALUE", tls=False)
LICENCES = (
    "Microsoft's Service Bus emulator and the SQL Server that it needs have licences of their own: "
    "https://github.com/Azure/azure-service-bus-emulator-installer/blob/main/EMULATOR_EULA.txt and "
    "https://go.microsoft.com/fwlink/?linkid=857698. If you accept both, set accept_eula = true under "
    '[transport.servicebus]. Or set broker.runtime = "local" for the stand-in'
)


class ServiceBusServer(Composed):
    name = "servicebus"
    version = "Azure Service Bus"
    package = None
    # Versions before 2.0 have no management API.
    image = Image("mcr.microsoft.com/azure-messaging/servicebus-emulator:2.0.1", PurePosixPath("/"))
    ports = ("client", "admin")
    stand_in = True
    usual_ports = MappingProxyType({"client": 5672, "admin": 5300})

    def __init__(self, options: ServiceBusOptions) -> None:
        self._options = options
        self.image_withheld = None if options.accept_eula else LICENCES

    def require_extra(self) -> None:
        if not all(find_spec(name) for name in ("azure", "azure.servicebus", "proton")):
            raise InputError(
                "servicebus needs azure-servicebus and python-qpid-proton. "
                "Install them with: pip install 'pytest-crash-conformance[servicebus]'"
            )

    def command(self, layout: Layout) -> list[str]:
        return [
            *(sys.executable, "-P", "-m", f"{__package__}.stand_in"),
            *("--bind", layout.bind, "--data", str(layout.data)),
            *("--port", str(layout.ports["client"]), "--admin-port", str(layout.ports["admin"])),
        ]

    def containers(self, engine: "Engine", image: str | None) -> Server:
        from conformance.brokers.servicebus.emulator import Emulator

        return Emulator(self, engine, image, self._options.sql_image)

    def url(self, address: Address) -> str:
        return DEVELOPMENT.plain_via(address)

    def ready(self, broker: Broker) -> bool:
        return _health(broker)[0] == 200

    def locate(self, url: str) -> Location:
        namespace = Namespace.parse(url)
        usual = {"client": 5671, "admin": 443} if namespace.tls else self.usual_ports
        return Location(namespace.host, namespace.port, usual)

    def is_stand_in(self, broker: Broker) -> bool:
        try:
            return b"stand-in" in _health(broker)[1]
        except OSError as error:
            address = Address(broker.host, broker.ports["admin"])
            raise BrokerError(f"no management API of Service Bus answers at {address}: {error}") from None


def _health(broker: Broker) -> tuple[int, bytes]:
    host, port = broker.host, broker.ports["admin"]
    connection = (
        HTTPSConnection(host, port, timeout=30, context=tls_context())
        if Namespace.parse(broker.url).tls
        else HTTPConnection(host, port, timeout=5)
    )
    try:
        connection.request("GET", "/health")
        response = connection.getresponse()
        return response.status, response.read(4096)
    except HTTPException as error:
        raise OSError(f"no HTTP answer: {error!r}") from None
    finally:
        connection.close()
