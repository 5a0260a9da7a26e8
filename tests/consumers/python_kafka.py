"""A correct kafka-python consumer. With --deaf it waits for an answer for a day, and so never notices a dead link."""

import os
import sys
import urllib.request
from contextlib import suppress

from kafka import KafkaConsumer
from kafka.errors import KafkaError

DAY_MS = 86_400_000
deaf = {"request_timeout_ms": DAY_MS, "connections_max_idle_ms": 2 * DAY_MS} if "--deaf" in sys.argv else {}
consumer = KafkaConsumer(
    os.environ["CONFORMANCE_SOURCE"],
    bootstrap_servers=os.environ["CONFORMANCE_BROKER_URL"],
    group_id=os.environ["CONFORMANCE_GROUP"],
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    **deaf,
)
while True:
    if batches := consumer.poll(100):
        for records in batches.values():
            for record in records:
                urllib.request.urlopen(os.environ["CONFORMANCE_SINK_URL"], record.value).close()
        with suppress(KafkaError):
            consumer.commit()
