"""`conformance brokers`: installs, lists and removes servers."""

from collections.abc import Sequence

import click

from conformance.brokers.runtimes import cache, installers
from conformance.brokers.runtimes.choice import engine_for
from conformance.brokers.runtimes.engine import Engine, find_engine
from conformance.commands.servers import named
from conformance.interfaces.servers import InProcess, ServerSpec


def install(names: Sequence[str], runtime: str) -> None:
    for name, spec in named(names).items():
        if isinstance(spec, InProcess):
            click.echo(f"{name}: it runs inside the harness, so there is nothing to install")
        elif spec.image_withheld and runtime == "container" and not names:
            click.echo(f"{name}: left out. {spec.image_withheld}")
        elif engine := engine_for(spec, runtime):
            engine.ensure_image(spec.image.name)
            click.echo(f"{name}: {spec.name} {spec.version} is in the image {spec.image.name}")
        elif spec.package is None:
            click.echo(f"{name}: {_built_in(spec)}, so there is nothing to install")
        else:
            home = installers.install(spec.name, spec.version, spec.package).home
            click.echo(f"{name}: {spec.name} {spec.version} is in {home}")


def show(names: Sequence[str]) -> None:
    rows = [("name", "server", "local", "image")]
    for name, spec in named(names).items():
        rows.append((name, f"{spec.name} {spec.version}", _local(spec), _image(spec)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    click.echo(f"cache: {cache.cache_root()}")


def clean(names: Sequence[str]) -> None:
    """With no names, also the Java, Maven and Go that were installed for them."""
    wanted = named(names).items() if names else ()
    chosen = [
        entry
        for entry, name in cache.entries().items()
        if not names
        or any(
            name == spec.name and ("@" not in word or entry.name.startswith(f"{name}-{spec.version}-"))
            for word, spec in wanted
        )
    ]
    for entry in chosen:
        removed = cache.remove_unless_used(entry)
        click.echo(f"removed {entry}" if removed else f"kept {entry}: a run is using it")
    if not chosen:
        click.echo(f"nothing to remove in {cache.cache_root()}")


def _built_in(spec: ServerSpec | InProcess) -> str:
    return "a stand-in, built in" if spec.stand_in else "built in"


def _local(spec: ServerSpec | InProcess) -> str:
    if isinstance(spec, InProcess) or spec.package is None:
        return _built_in(spec)
    installed = cache.is_installed(spec.name, spec.version, spec.package)
    return "installed" if installed else "not installed"


def _image(spec: ServerSpec | InProcess) -> str:
    if isinstance(spec, InProcess) or not hasattr(spec, "image"):
        return "none"
    if not isinstance(engine := find_engine(), Engine):
        return f"{spec.image.name} (no engine)"
    return f"{spec.image.name} ({'pulled' if engine.has_image(spec.image.name) else 'not pulled'})"
