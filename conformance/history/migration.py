"""Gives the events of an earlier format the form that they have today."""

import re

from conformance.history import events as ev

_PAUSE = re.compile(r"the harness stood still for (\d+) s")


def migrated(event: ev.Event, format: int) -> ev.Event:
    """Format 2 has a pause of the harness as a fault of the network."""
    if format == 2 and type(event) is ev.Fault and (pause := _PAUSE.fullmatch(event.what)):
        return ev.StoodStill(float(pause[1]), n=event.n, t=event.t)
    return event
