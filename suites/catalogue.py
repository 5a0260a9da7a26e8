"""The bundled scenarios, as their own code describes them."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from conformance.suites import GROUPS, OPT_IN


class Scenario(NamedTuple):
    name: str
    group: str
    core: bool
    needs: tuple[str, ...]
    description: str
    catches: str
    function: Callable[..., None]

    @property
    def profile(self) -> str:
        """The smallest profile that has it."""
        if self.core:
            return "core"
        if self.group in ("failover", "outcome"):
            return self.group
        return "opt-in" if self.group in OPT_IN else "full"


@cache
def catalogue() -> dict[str, Scenario]:
    scenarios = {}
    for group in GROUPS:
        module = import_module(f"{__package__}.{group}")
        shared = module.pytestmark if isinstance(module.pytestmark, list) else [module.pytestmark]
        for name, function in vars(module).items():
            if name.startswith("test_"):
                marks = [*shared, *function.pytestmark]
                scenario = Scenario(
                    name=name.removeprefix("test_"),
                    group=group,
                    core=any(mark.name == "core" for mark in marks),
                    needs=tuple(need for mark in marks if mark.name == "needs" for need in mark.args),
                    description=inspect.getdoc(function) or "",
                    catches=next(mark.args[0] for mark in marks if mark.name == "catches"),
                    function=function,
                )
                scenarios[scenario.name] = scenario
    return scenarios
