"""`broker.version`: a server at the version that is asked for, and the version of one that is running."""

import re
from copy import copy
from dataclasses import replace

from conformance.errors import InputError
from conformance.interfaces.servers import Broker, InProcess, ServerSpec, release_of


def at_version(spec: ServerSpec | InProcess, version: str) -> ServerSpec:
    if isinstance(spec, InProcess):
        raise InputError(f"{spec.name} runs inside the harness, so it has no version to choose")
    if spec.oldest_version is None:
        raise InputError(f"the version of {spec.name} cannot be chosen")
    # A shorter one would stand for whichever release is the newest, and the report could not say which ran.
    if not re.fullmatch(r"\.".join("[0-9]{1,9}" for _ in release_of(spec.version)), version):
        raise InputError(f"{version!r} is no version of {spec.name}: give it in full, as in {spec.version!r}")
    _require_supported(spec, version, f"{spec.name} {version} is not supported")
    chosen = copy(spec)
    chosen.version = version
    chosen.package, image = spec.release(version)
    if image:
        chosen.image = image
    return chosen


def identified(spec: ServerSpec | InProcess, broker: Broker) -> Broker:
    """Asks an external broker, or one in the user's image, for its version. Refuses one that is too old."""
    if isinstance(spec, InProcess):
        return broker
    try:
        version = spec.running_version(broker)
    except OSError:
        # Whatever is wrong with it shows in its first use, with a better explanation.
        version = None
    if version is None:
        return broker
    _require_supported(spec, version, f"the broker at {broker.address} is {spec.name} {version}")
    # In a container, the image's name has stood for it so far.
    return replace(
        broker, version=version if broker.runtime == "external" else f"{version} in {broker.version}"
    )


def _require_supported(spec: ServerSpec, version: str, complaint: str) -> None:
    # A build from source may call itself 0.0.0.
    if (
        spec.oldest_version
        and any(release := release_of(version))
        and release < release_of(spec.oldest_version)
    ):
        raise InputError(f"{complaint}: the harness needs {spec.oldest_version} or later")
