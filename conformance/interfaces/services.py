"""Side services: what a consumer needs besides its broker, such as a database or a schema registry."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from conformance.interfaces.servers import Address, Broker


class Setup(NamedTuple):
    """`origin` names the key and the file, for a message."""

    text: str
    origin: str


class Finished(NamedTuple):
    status: int
    output: bytes
    errors: str


class Programs(Protocol):
    """Runs a program that comes with a server, such as its client, to which the server has its usual address."""

    def __call__(self, command: Sequence[str], environment: Mapping[str, str], input: bytes) -> Finished:
        """Raises `BrokerError` if it cannot be run, or does not end."""


class QueryError(Exception):
    """`early`: it may work once the consumer has run its migrations."""

    def __init__(self, reason: object, *, early: bool = False) -> None:
        super().__init__(reason)
        self.early = early


class Service(ABC):
    """One scenario's own, and clean."""

    address: Address
    secrets: tuple[str, ...] = ()

    @abstractmethod
    def variables(self, address: Address) -> dict[str, str]:
        """How to reach it at `address`, which may be a relay's: `url`, `host`, `port` and more."""

    def tend(self) -> str | None:
        """Called while a scenario waits, once an instance has ended. Returns what was done, if anything."""
        return None

    @abstractmethod
    def close(self) -> None: ...


class Database(Service):
    """Its methods block, and are called from one thread at a time."""

    @abstractmethod
    def __init__(self, server: Broker, setups: Sequence[Setup]) -> None:
        """Raises `InputError` if a setup fails, and `BrokerError` if the server does."""

    @abstractmethod
    def rows(self, query: str) -> list[object]:
        """What is committed. Raises `QueryError`."""


class Lapsed(NamedTuple):
    """Something that a service has let expire, with the `seconds` that it had left. `content` may name a message."""

    what: str
    seconds: float
    content: str = ""


@runtime_checkable
class Expiring(Protocol):
    """A service in which things can have a time to live."""

    def age(self, seconds: float) -> list[Lapsed]:
        """Removes now whatever would expire by itself in less than this time. Raises `BrokerError`."""


def prefixed(name: str, variables: dict[str, str]) -> dict[str, str]:
    return {f"{name}_{part}": value for part, value in variables.items()}


def variables_of(services: Mapping[str, Service]) -> dict[str, str]:
    """Leading straight to each."""
    parts = (prefixed(name, each.variables(each.address)) for name, each in services.items())
    return {name: value for part in parts for name, value in part.items()}
