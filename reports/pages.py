"""Fills the templates. All that goes into one is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from conformance.reports import glossary
from conformance.reports.matrix import tally
from conformance.reports.scope import repeats
from conformance.reports.text import counted, printable, shortened


@cache
def _environment() -> Environment:
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(
        glossary=glossary, counted=counted, tally=tally, shortened=shortened, repeats=repeats
    )
    return environment


def fill(template: str, **values: object) -> str:
    return printable(_environment().get_template(template).render(**values))
