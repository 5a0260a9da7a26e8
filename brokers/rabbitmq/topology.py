"""The queues and exchanges of one virtual host: declared by the harness, or read back from the consumer's."""

from conformance.brokers.rabbitmq.admin import Admin, Stored
from conformance.brokers.rabbitmq.limits import of_queue
from conformance.brokers.rabbitmq.management import Management, Queue
from conformance.brokers.rabbitmq.routes import Binding, reached
from conformance.brokers.rabbitmq.sightings import Sightings
from conformance.brokers.rabbitmq.versions import Behaviour
from conformance.sdk import Limit, Plan

_DEAD_LETTER_EXCHANGE = "x-dead-letter-exchange"
_SINGLE_ACTIVE = "x-single-active-consumer"


class Topology:
    """`known`: the source has been declared or read back, and not deleted since."""

    def __init__(
        self,
        plan: Plan,
        queue_type: str,
        seen: Sightings,
        admin: Admin,
        management: Management,
        behaviour: Behaviour,
    ) -> None:
        self.known = False
        self.label = "a queue of the consumer's own"
        self._plan = plan
        self._type = queue_type
        self._seen = seen
        self._admin = admin
        self._management = management
        self._behaviour = behaviour

    def declare(self) -> None:
        seen = self._seen
        for name in self._plan.other_sources:
            self._admin.declare(name, {"x-queue-type": self._type})
        own = () if seen.own_topology else (seen.dead_letter, seen.output)
        for name in filter(None, (*own, *self._plan.other_names)):
            self._admin.declare(name, {"x-queue-type": self._type})
            self._admin.declare_exchange(name, name)
            seen.bindings.append(Binding(name, "fanout", "", name))
        if not seen.own_topology:
            self._declare_source()

    def delete_source(self) -> None:
        self._admin.delete(self._seen.queue)
        self.known = False
        if not self._seen.own_topology:
            self._declare_source()

    def read_back(self) -> bool:
        """Is the source there?"""
        if self.known:
            return True
        seen, vhost = self._seen, self._plan.name
        queues = self._management.queues(vhost)
        if (source := queues.get(seen.queue)) is None:
            return False
        if seen.output and seen.output not in queues:
            self._catch_output(seen.output)
        bindings = self._management.bindings(vhost)
        with seen.lock:
            seen.bindings = bindings
            if not self._plan.source.dead_letter and seen.dead_letter not in queues:
                seen.dead_letter = self._dead_end(source, queues) or seen.dead_letter
        self._found(source)
        return True

    def limits(self) -> list[Limit]:
        """Read afresh, since a consumer can replace even a queue that the harness declared."""
        seen, vhost = self._seen, self._plan.name
        if (source := self._management.queues(vhost).get(seen.queue)) is None:
            return []
        exchange = source.arguments.get(_DEAD_LETTER_EXCHANGE)
        # Without this, a dead letter keeps the routing key of its producer, which the harness does not know.
        key = source.arguments.get("x-dead-letter-routing-key")
        routed = exchange is not None and self._management.leads_somewhere(vhost, exchange, key)
        with seen.lock:
            return list(of_queue(source, self._behaviour, seen, dead_letters=routed))

    def saved(self, letter: Stored) -> bool:
        """Did the broker route it by the dead-letter exchange that the harness gave the source?"""
        seen = self._seen
        with seen.lock:
            if seen.own_topology or seen.identify(letter.body) in seen.copied_deaths:
                return False
        match letter.headers.get("x-death"):
            # The latest comes first.
            case [{"queue": seen.queue}, *_]:
                return True
        return False

    def _declare_source(self) -> None:
        arguments: dict[str, object] = {
            "x-queue-type": self._type,
            _DEAD_LETTER_EXCHANGE: self._seen.dead_letter,
            # A delivery limit would count the harness's own kills against healthy messages.
            **self._behaviour.unlimited(self._type),
        }
        if self._plan.ordered:
            arguments[_SINGLE_ACTIVE] = True
        self._admin.declare(self._seen.queue, arguments)
        self._found(Queue(self._type, arguments))

    def _found(self, source: Queue) -> None:
        single = source.arguments.get(_SINGLE_ACTIVE) is True
        self.label = f"{source.type} queue" + ", single active consumer" * single
        self.known = True

    def _catch_output(self, name: str) -> None:
        """Stands in for the reader downstream, whose queue a producer seldom declares."""
        self._admin.declare(name, {"x-queue-type": self._type})
        if name in self._management.exchanges(self._plan.name):
            self._admin.bind(name, name, "#")

    def _dead_end(self, source: Queue, queues: dict[str, Queue]) -> str | None:
        """Where a reject leads. A queue that passes its messages on is a delay, and must not be emptied."""
        seen = self._seen
        if (exchange := source.arguments.get(_DEAD_LETTER_EXCHANGE)) is None:
            return None
        key = source.arguments.get("x-dead-letter-routing-key", seen.queue)
        spare = queues.keys() - {seen.queue, seen.output, *seen.retry}
        targets = reached(seen.bindings, exchange, key) & spare
        return min(
            (name for name in targets if _DEAD_LETTER_EXCHANGE not in queues[name].arguments), default=None
        )
