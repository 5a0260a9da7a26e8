"""A consumer of the memory queue with a handler for each way of being wired. The argument names one."""

import json
import os
import socket
import sys
import time
import traceback
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

QUEUES = f"{os.environ['QUEUE_URL']}/queues"
SOURCE = f"{QUEUES}/{os.environ['CONFORMANCE_SOURCE']}"
kept = []


def posts(body, _):
    urlopen(os.environ["API_URL"], body).close()


def posts_to_the_sink(body, _):
    urlopen(os.environ["CONFORMANCE_SINK_URL"], body).close()


def posts_and_keeps_the_connection(body, _):
    kept.append(connection := HTTPConnection(urlsplit(os.environ["API_URL"]).netloc))
    connection.request("POST", "/", body)


def filters(body, headers):
    if headers["type"] == "order.placed":
        posts(body, headers)


def unwraps(body, headers):
    posts(json.loads(body)["data"].encode(), headers)


def rejects(*_):
    return "dead-letter"


def publishes(body, _):
    connection = HTTPConnection(urlsplit(QUEUES).netloc)
    connection.request("POST", "/queues/invoices/messages", body)
    connection.getresponse()


def hangs(*_):
    print("working on it")
    done()
    time.sleep(600)


def inserts(body, _, *, commit=True):
    import psycopg

    kept.append(database := psycopg.connect(os.environ["DB_URL"], autocommit=commit))
    database.execute("insert into orders values (%s)", [json.loads(body)["id"]])


def never_commits(body, headers):
    inserts(body, headers, commit=False)


def done():
    if path := os.environ.get("DONE"):
        Path(path).touch()


# Neither a connection to itself nor an error at its start is a cause.
with socket.create_server(("127.0.0.1", 0)) as listener:
    kept += [socket.create_connection(listener.getsockname()), listener.accept()]
print("ERROR: no metrics server: connection refused")
while True:
    with urlopen(f"{SOURCE}/receive", b"") as message:
        body = message.read()
    if message.status == 200:
        try:
            how = globals()[sys.argv[1]](body, message.headers) or "complete"
        except Exception:
            traceback.print_exc()
            how = "abandon"
        urlopen(f"{SOURCE}/locks/{message.headers['Lock-Token']}/{how}", b"").close()
        done()
