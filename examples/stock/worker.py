"""Takes ordered goods out of stock, puts cancelled ones back, and has the customer told."""

import json
import os
import urllib.request

import psycopg
from confluent_kafka import Consumer

REMEMBER_EVENTS = os.environ.get("REMEMBER_EVENTS") == "true"


def is_new(db: psycopg.Connection, event: dict) -> bool:
    """In the transaction of the change itself, so that both are there or neither is."""
    query = "insert into inbox (event) values (%(event)s) on conflict do nothing"
    return not REMEMBER_EVENTS or db.execute(query, event).rowcount == 1


def apply(db: psycopg.Connection, event: dict) -> None:
    if event["type"] == "ordered":
        db.execute("insert into orders values (default, %(order)s, %(sku)s, %(count)s, 'open')", event)
        changes = [(-event["count"], event["sku"])]
    else:
        query = "update orders set status = 'cancelled' where number = %(order)s returning count, sku"
        changes = db.execute(query, event).fetchall()
    for change in changes:
        db.execute("update stock set quantity = quantity + %s, updated_at = now() where sku = %s", change)


def tell_customer(event: dict) -> None:
    body = json.dumps({"order": event["order"], "status": event["type"]}).encode()
    request = urllib.request.Request(
        f"{os.environ['MAIL_URL']}/mails", body, {"Idempotency-Key": event["event"]}
    )
    urllib.request.urlopen(request, timeout=10).close()


def main() -> None:
    """Any error ends the process. Its supervisor starts it again, at the last committed offset."""
    settings = {"bootstrap.servers": os.environ["BROKERS"], "group.id": os.environ["GROUP"]}
    consumer = Consumer(settings | {"enable.auto.commit": False, "auto.offset.reset": "earliest"})
    consumer.subscribe([os.environ["TOPIC"]])
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        while True:
            if (message := consumer.poll(1)) is None or message.error():
                continue
            event = json.loads(message.value())
            with db.transaction():
                if is_new(db, event):
                    apply(db, event)
            # For a repeat too, as the first attempt may have ended just before this.
            tell_customer(event)
            consumer.commit(message, asynchronous=False)


if __name__ == "__main__":
    main()
