"""Tells a broker's release from the requests that it takes. Kafka has no request that names it."""

from collections.abc import Mapping

from conformance.brokers.kafka.protocol import Api

# For each release, newest first, a version of a request that came with it.
_FIRST_OFFERED = (
    ("4.2 or later", Api.LIST_OFFSETS, 11),
    ("4.1.x", Api.FETCH, 18),
    ("4.0.x", Api.LIST_OFFSETS, 10),
    ("3.9.x", Api.FETCH, 17),
)


def release_offering(offered: Mapping[int, range]) -> str:
    releases = (
        name for name, api, version in _FIRST_OFFERED if max(offered.get(api, ()), default=0) >= version
    )
    return next(releases, "3.8 or earlier")
