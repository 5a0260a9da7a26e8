"""A JetStream service that keeps something in Redis for as many seconds as its second argument says."""

import asyncio
import json
import os
import sys
from urllib.request import urlopen

import nats
from nats.js.api import ConsumerConfig
from redis import Redis

form, seconds = sys.argv[1], int(sys.argv[2])
redis = Redis.from_url(os.environ.get("CONFORMANCE_DATABASE_URL") or os.environ["CONFORMANCE_CACHE_URL"])
SCRIPTS = {
    "mark": "if redis.call('SET', 'done:' .. id, 1, 'NX', 'EX', ttl) then redis.call('RPUSH', 'ledger', id) end",
    # Only the mark lasts: the lock and the ledger itself expire.
    "lock": """redis.call('SET', 'lock:' .. id, 1, 'EX', ttl)
        if redis.call('SADD', 'done', id) == 1 then redis.call('RPUSH', 'ledger', id) end
        redis.call('EXPIRE', 'ledger', ttl)""",
}


def take(id):
    if form == "inbox":
        redis.pipeline().rpush("inbox", id).expire("inbox", seconds).execute()
    else:
        redis.eval(f"local id, ttl = ARGV[1], ARGV[2] {SCRIPTS[form]}", 0, id, seconds)


def empty_inbox():
    while form == "inbox" and (id := redis.lindex("inbox", 0)):
        urlopen(os.environ["CONFORMANCE_SINK_URL"], json.dumps({"id": id.decode()}).encode()).close()
        redis.lpop("inbox")


async def main():
    client = await nats.connect(os.environ["CONFORMANCE_BROKER_URL"])
    source, group = os.environ["CONFORMANCE_SOURCE"], os.environ["CONFORMANCE_GROUP"]
    config = ConsumerConfig(ack_wait=1, max_ack_pending=1)
    messages = await client.jetstream().pull_subscribe(source, group, config=config)
    while True:
        await asyncio.to_thread(empty_inbox)
        try:
            [message] = await messages.fetch(1, timeout=0.5)
        except TimeoutError:
            continue
        await asyncio.to_thread(take, json.loads(message.data)["id"])
        await message.ack_sync()


asyncio.run(main())
