"""Tells a broker's release and features from the requests that it takes. Kafka has no request that names them."""

from collections.abc import Mapping
from typing import Any

from conformance.brokers.kafka.protocol import Api

# For each release, newest first, a version of a request that came with it.
_FIRST_OFFERED = (
    ("4.2 or later", Api.LIST_OFFSETS, 11),
    ("4.1.x", Api.FETCH, 18),
    ("4.0.x", Api.LIST_OFFSETS, 10),
    ("3.9.x", Api.FETCH, 17),
)
# Each kind of group, with the first version of its heartbeat that was more than early access.
_GROUPS = (
    ("KIP-848 groups (they need Kafka 4.0)", Api.CONSUMER_GROUP_HEARTBEAT, 1),
    ("share groups (4.2)", Api.SHARE_GROUP_HEARTBEAT, 1),
    ("streams groups (4.2)", Api.STREAMS_GROUP_HEARTBEAT, 0),
)


def offered_in(reply: Any) -> dict[int, range]:
    """The versions of each request, from a reply to ApiVersions."""
    return {each.api_key: range(each.min_version, each.max_version + 1) for each in reply.api_keys}


def groups_lacking(offered: Mapping[int, range]) -> list[str]:
    return [name for name, api, version in _GROUPS if offered.get(api, range(0)).stop <= version]


def release_offering(offered: Mapping[int, range]) -> str:
    releases = (name for name, api, version in _FIRST_OFFERED if offered.get(api, range(0)).stop > version)
    return next(releases, "3.8 or earlier")
