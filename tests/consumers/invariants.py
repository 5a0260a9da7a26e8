import json


def counted(published, written):
    assert set(published[0]) == {"id", "key", "seq"}
    last = json.loads(written[-1])["total"]
    assert last == len(published), f"the total is {last} after {len(published)} messages"


def listed(published, written):
    assert written == [message["id"] for message in published]


def broken(published, written):
    return published[0]["customer"]


def newest_last(published, written):
    """What an upsert without a version check would leave."""
    rows = {message["key"]: message["seq"] for message in map(json.loads, written)}
    assert rows == {message["key"]: message["seq"] for message in published}


def credited(published, written):
    assert not written or int(written[0][1]) == len(published), f"{written[0][1]} of {len(published)} credits"
