"""Records a visit in MySQL, Redis, MongoDB and an API, on the memory transport. `careless` counts repeats."""

import json
import os
import sys
import time
import urllib.request
import uuid
from urllib.parse import urlsplit

import pymongo
import pymysql
import redis

CARELESS = "careless" in sys.argv
SOURCE = f"{os.environ['CONFORMANCE_BROKER_URL']}/queues/{os.environ['CONFORMANCE_SOURCE']}"
MAIL = os.environ["CONFORMANCE_MAIL_URL"]


def post(url, body=None, headers=()):
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), dict(headers)))


def record(event):
    id = str(uuid.uuid4()) if CARELESS else event["id"]
    city = json.load(urllib.request.urlopen(f"{MAIL}/users/{event['user']}"))["city"]
    with sql.cursor() as cursor:
        row = None if CARELESS else id, city, uuid.uuid4().bytes
        cursor.execute("insert ignore into visits (event, city, token) values (%s, %s, %s)", row)
    cache.hset(f"visits:{event['user']}", id, f"{city} at {time.time()}")
    visits.update_one({"event": id}, {"$set": {"city": city, "at": time.time()}}, upsert=True)
    post(f"{MAIL}/mails", {"city": city, "visits": cache.hlen("visits:ada")}, {"Idempotency-Key": id})


url = urlsplit(os.environ["CONFORMANCE_SQL_URL"])
login = {"user": url.username, "password": url.password, "database": url.path[1:]}
sql = pymysql.connect(host=url.hostname, port=url.port, autocommit=True, **login)
cache = redis.Redis.from_url(os.environ["CONFORMANCE_CACHE_URL"])
visits = pymongo.MongoClient(os.environ["CONFORMANCE_DOCUMENTS_URL"]).get_default_database().visits
while True:
    delivery = post(f"{SOURCE}/receive")
    if delivery.status == 200:
        record(json.load(delivery))
        post(f"{SOURCE}/locks/{delivery.headers['Lock-Token']}/complete")
