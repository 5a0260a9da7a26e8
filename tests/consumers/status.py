"""A JetStream service that keeps the last event of each key. Its arguments name the store, and its habits."""

import asyncio
import json
import os
import sys
from contextlib import suppress

import nats
from nats.js.api import ConsumerConfig

store, *habits = sys.argv[1:]
URL = os.environ["CONFORMANCE_DATABASE_URL"]
UPSERT = "insert into status values (%(key)s, %(id)s, %(seq)s) on conflict (key) do update"
UPSERT += " set last_event = excluded.last_event, seq = excluded.seq"
IF_NEWER = """if tonumber(redis.call('HGET', 'seq', ARGV[1]) or -1) < tonumber(ARGV[3]) then
    redis.call('HSET', 'seq', ARGV[1], ARGV[3]) redis.call('HSET', 'status', ARGV[1], ARGV[2]) end"""


def to_postgres(events):
    with psycopg.connect(URL) as connection:
        for event in events:
            connection.execute(UPSERT + " where status.seq < excluded.seq" * ("versioned" in habits), event)


def to_redis(events):
    with redis.Redis.from_url(URL) as client:
        pipeline = client.pipeline()
        for event in events:
            if "marks-first" in habits and not client.sadd("seen", event["id"]):
                continue
            if "versioned" in habits:
                pipeline.eval(IF_NEWER, 0, event["key"], event["id"], event["seq"])
            else:
                pipeline.hset("status", event["key"], event["id"])
        pipeline.execute()


if store == "postgres":
    import psycopg

    write = to_postgres
else:
    import redis

    write = to_redis


async def handle(batch):
    if "acks-first" in habits:
        for message in batch:
            await message.ack_sync()
    try:
        await asyncio.to_thread(write, [json.loads(message.data) for message in batch])
    except Exception:
        if "swallows" not in habits:
            for message in batch:
                await message.nak(0.05)
            return
    for message in batch if "acks-first" not in habits else ():
        await message.ack()


async def main():
    client = await nats.connect(os.environ["CONFORMANCE_BROKER_URL"])
    source, group = os.environ["CONFORMANCE_SOURCE"], os.environ["CONFORMANCE_GROUP"]
    config = ConsumerConfig(ack_wait=1, max_ack_pending=1 if "in-order" in habits else 100)
    messages = await client.jetstream().pull_subscribe(source, group, config=config)
    while True:
        with suppress(TimeoutError):
            await handle(await messages.fetch(12 if "batches" in habits else 1, timeout=0.2))


asyncio.run(main())
