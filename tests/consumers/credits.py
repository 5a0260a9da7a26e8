"""Reads a balance, adds one and writes it back: under a row lock if its argument is "locked"."""

import json
import os
import sys

import pika
import psycopg

database = psycopg.connect(os.environ["CONFORMANCE_DATABASE_URL"], autocommit=True)
lock = "for update" if sys.argv[1] == "locked" else ""


def credit(channel, delivery, _, body):
    message = json.loads(body)
    key = [message["key"]]
    if not database.execute("select from balances where key = %s", key).rowcount:
        database.execute("insert into balances values (%s, 0) on conflict do nothing", key)
    with database.transaction():
        if database.execute(
            "insert into credits values (%s) on conflict do nothing", [message["id"]]
        ).rowcount:
            [total] = database.execute(f"select total from balances where key = %s {lock}", key).fetchone()
            database.execute("update balances set total = %s where key = %s", [total + 1, *key])
    channel.basic_ack(delivery.delivery_tag)


channel = pika.BlockingConnection(pika.URLParameters(os.environ["CONFORMANCE_BROKER_URL"])).channel()
channel.basic_qos(prefetch_count=1)
channel.basic_consume(os.environ["CONFORMANCE_SOURCE"], credit)
channel.start_consuming()
