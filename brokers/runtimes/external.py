"""A broker that someone else runs. The harness only connects to it."""

import ipaddress
import socket
from dataclasses import replace
from urllib.parse import urlsplit

from conformance.brokers.runtimes.versions import identified
from conformance.config.schema import BrokerConfig
from conformance.errors import BrokerError, InputError, suggest
from conformance.interfaces.servers import Broker, InProcess, Location, ServerSpec


def attach(spec: ServerSpec | InProcess, config: BrokerConfig) -> Broker:
    """No message here repeats the URL, which may hold a password."""
    if isinstance(spec, InProcess):
        raise InputError(f"{spec.name} runs inside the harness, so it takes no broker.url")
    url = (config.url or "").strip()
    host, port, usual_ports = spec.locate(url) or _locate(spec, url)
    for name in config.ports.keys() - spec.usual_ports.keys():
        raise InputError(f"unknown key broker.ports.{name}; {suggest(name, spec.usual_ports)}")
    if not config.allow_remote and not _is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address. The scenarios create and delete topics there: "
            "set broker.allow_remote = true if that server is yours to test on"
        )
    ports = {**usual_ports, **config.ports, **({"client": port} if port else {})}
    broker = Broker(url, host, ports, runtime="external", version="unknown")
    try:
        socket.create_connection(broker.address, timeout=10).close()
    except OSError as error:
        raise BrokerError(f"no {spec.name} answers at {broker.address}: {error.strerror or error}") from None
    broker = identified(spec, broker)
    nodes = spec.nodes_of(broker)
    for node in nodes:
        if not config.allow_remote and not _is_loopback(node.host):
            raise InputError(
                f"the cluster has a node at {node.host}, which is not a loopback address: "
                "set broker.allow_remote = true if it is yours to test on"
            )
    return replace(broker, stand_in=spec.is_stand_in(broker), nodes=nodes)


def _locate(spec: ServerSpec, url: str) -> Location:
    example = f"{spec.schemes[0]}://host:port".removeprefix("://")
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or "," in parts.netloc.rpartition("@")[2] or parts.scheme not in spec.schemes:
        raise InputError(f"broker.url for {spec.name} should be one address, without TLS, as in {example}")
    return Location(host, port, spec.usual_ports)


def _is_loopback(host: str) -> bool:
    """By its spelling alone: a name is not even looked up without the opt-in."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
