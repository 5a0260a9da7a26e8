"""The ledger is kept in three books. Each takes the events that it names, and they share the accounts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from conformance.checks.ledger.accounts import Account
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.traits import Traits

Method = TypeVar("Method", bound=Callable[..., None])


@dataclass
class Setting:
    """What holds at the event that is being entered."""

    claims: Claims
    traits: Traits
    lease: float
    accounts: dict[str, Account] = field(default_factory=dict)
    unwritten: set[Account] = field(default_factory=set)
    # The faults that have not been healed, and the number of the last event of each category.
    lasting: dict[int, ev.Fault] = field(default_factory=dict)
    last: dict[str, int] = field(default_factory=dict)


def enters(*kinds: type[ev.Event]) -> Callable[[Method], Method]:
    """Marks a book's method. It is given the event, and before that the account if the event is about a message."""

    def mark(method: Any) -> Any:
        method.kinds = kinds
        return method

    return mark
