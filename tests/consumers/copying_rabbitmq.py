"""Publishes its own dead letters, with the x-death header that a reject from the source would have."""

from conformance.brokers.rabbitmq.reference import Worker
from conformance.brokers.reference.handler import Handler


class Copying(Worker):
    def publish(self, queue, delivery, headers=None):
        super().publish(
            queue, delivery, {"x-death": [{"queue": self.source, "reason": "rejected", "count": 1}]}
        )


Copying(Handler()).run()
