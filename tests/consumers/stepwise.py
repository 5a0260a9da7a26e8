"""A JetStream service that does the steps in its arguments for each message, and then acknowledges it.

A step with a leading "?" swallows its errors.
"""

import asyncio
import json
import os
import socket
import sys
from urllib.request import Request, urlopen

import nats
from nats.js.api import ConsumerConfig
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

total = 0


def setting(name):
    return os.environ[f"CONFORMANCE_{name}"]


def redis(service):
    return Redis.from_url(setting(f"{service}_URL"), retry=Retry(NoBackoff(), 0))


def request(method, path, body):
    with urlopen(Request(setting("SINK_URL") + path, body, method=method)) as answer:
        return answer.read()


def step(name, id, key):
    """False if the message has been seen before."""
    global total
    match name:
        case "charge":
            request("POST", "/charges", json.dumps({"order": id}).encode())
        case "ship":
            request("PUT", f"/orders/{id}/shipment", b"state=sent")
        case "count":
            total += 1
            request("POST", "/totals", json.dumps({"id": id, "total": total}).encode())
        case "cached-count":
            redis("CACHE").sadd("counted", id)
            request(
                "POST", "/totals", json.dumps({"id": id, "total": redis("CACHE").scard("counted")}).encode()
            )
        case "mark":
            return redis("CACHE").sadd("seen", id)
        case "claim":
            return redis("DATABASE").sadd("seen", id)
        case "look":
            redis("DATABASE").sismember("banned", id)
        case "push":
            redis("DATABASE").rpush("ledger", id)
        case "status":
            redis("DATABASE").hset("status", key, id)
        case "audit":
            redis("DATABASE").rpush("audit", id)
        case "push-once":
            script = "if redis.call('SADD', 's', ARGV[1]) == 1 then return redis.call('RPUSH', 'ledger', ARGV[1]) end"
            return redis("DATABASE").eval(script, 0, id)
        case "push-reversed":
            redis("DATABASE").eval("redis.call('RPUSH', 'ledger', string.reverse(ARGV[1]))", 0, id[::-1])
        case "line":
            with socket.create_connection((setting("LINES_HOST"), setting("LINES_PORT"))) as store:
                store.sendall(f"{id}\n".encode())
                if not store.recv(2):
                    raise ConnectionError
    return True


def handle(body):
    fields = json.loads(body)
    for name in sys.argv[1:]:
        try:
            if not step(name.removeprefix("?"), fields["id"], fields["key"]):
                return
        except Exception:
            if not name.startswith("?"):
                raise


async def main():
    # As a health endpoint would.
    server = await asyncio.start_server(lambda *_: None, "127.0.0.1", setting("PORT"))
    client = await nats.connect(setting("BROKER_URL"), max_reconnect_attempts=-1, reconnect_time_wait=0.1)
    config = ConsumerConfig(ack_wait=2, max_ack_pending=1)
    messages = await client.jetstream().pull_subscribe(setting("SOURCE"), setting("GROUP"), config=config)
    while server.is_serving():
        try:
            [message] = await messages.fetch(1, timeout=0.5)
        except (TimeoutError, nats.errors.Error):
            continue
        try:
            await asyncio.to_thread(handle, message.data)
        except Exception:
            await message.nak(0.05)
        else:
            await message.ack()


asyncio.run(main())
