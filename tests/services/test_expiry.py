"""Side services age as they would in an outage, on real Redis and MongoDB."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pymongo
import pytest
import redis

from conformance.brokers.runtimes import choice
from conformance.checks.case import Case
from conformance.history import events as ev
from conformance.services.kinds import KINDS
from tests.support.catalogue import NO_PATIENCE
from tests.support.harness import Trial
from tests.support.stepwise import CACHE, LEDGER, PYTHON, expect

ONCE = (f"effect={LEDGER}", "claims.delivery=effectively-once")


@pytest.mark.parametrize(
    ("arguments", "settings", "property", "expired"),
    [
        ("mark 60", ONCE, "single-effect", ["done"]),
        ("lock 30", ONCE, None, ["lock", "ledger"]),
        ("inbox 60", (CACHE,), "no-loss", ["inbox"]),
        ("inbox 300", (CACHE,), None, []),
    ],
)
def test_what_expires_in_an_outage(brokers, tmp_path, arguments, settings, property, expired):
    settings = (NO_PATIENCE, "claims.outage=300s", "claims.ordering=none", *settings)
    with closing(Trial(brokers, "nats", f"{PYTHON} forgetful.py {arguments}", tmp_path, settings)) as trial:
        expect(trial, "outage_expiry", property)
    [history] = tmp_path.glob("**/outage_expiry/history.jsonl")
    events = Case.load(history).index.of(ev.Expired)
    keys = [event.what.removeprefix("the Redis key ").partition(":")[0] for event in events]
    assert list(dict.fromkeys(keys)) == expired
    assert all(0 < event.seconds <= int(arguments.split()[1]) for event in events)


@contextmanager
def started(name):
    with closing(choice.create(KINDS[name].server(), "local")) as server:
        server.start()
        with closing(KINDS[name].load()(server.broker, ())) as service:
            yield service, service.variables(service.address)["url"]


def test_redis_ages_keys_and_fields_in_every_database():
    with started("redis") as (service, _), redis.Redis(*service.address, db=3) as client:
        client.set(b"\xffsoon", 1, ex=60)
        client.set("late", 1, ex=600)
        client.hset("marks", mapping={"soon": 1, "late": 1, "never": 1})
        client.hexpire("marks", 60, "soon")
        client.hexpire("marks", 600, "late")
        lapsed = [each.what for each in service.age(300)]
        assert lapsed == [r"the Redis key \xffsoon", "the field soon of the Redis hash marks"]
        assert (set(client.keys()), set(client.hkeys("marks"))) == ({b"late", b"marks"}, {b"late", b"never"})


def test_mongodb_ages_what_a_ttl_index_covers():
    with started("mongodb") as (service, url), pymongo.MongoClient(url) as client:
        marks, now = client.other.marks, datetime.now(UTC)
        later = now + timedelta(hours=1)
        marks.create_index("set.at", expireAfterSeconds=60, partialFilterExpression={"done": True})
        client.other.create_collection("view", viewOn="marks")
        dates = {"soon": now, "several": [later, now], "late": later, "text": "today"}
        marks.insert_many({"_id": name, "set": {"at": at}, "done": True} for name, at in dates.items())
        marks.insert_one({"_id": "uncovered", "set": {"at": now}})
        assert [30 < each.seconds <= 60 for each in service.age(300)] == [True, True]
        assert set(marks.distinct("_id")) == {"late", "text", "uncovered"}
