"""What this run was asked to do: the options and the config, checked."""

import os
import re
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pytest

from conformance.brokers.runtimes.versions import at_version
from conformance.config import loader
from conformance.config.schema import Config, Project
from conformance.engine.subject import Subject
from conformance.errors import InputError
from conformance.interfaces import registry
from conformance.interfaces.transport import Transport
from conformance.session import known_failures, typed_values
from conformance.system.running import Image

# Given to pytest as a plugin by `conformance run`, so that a failure's command can say the same.
CLI_PLUGIN = "conformance.cli"


@dataclass(frozen=True)
class Invocation:
    project: Project
    subjects: dict[str, Subject]
    seed: int
    out: Path
    command: list[str]

    @classmethod
    def of(cls, config: pytest.Config, seed: int | None) -> "Invocation":
        option, here = config.option, config.invocation_params.dir
        transports = registry.transports(option.conformance_transports)
        file = option.conformance_config and here / os.path.expanduser(option.conformance_config)
        folders = [here, *([config.rootpath] if config.rootpath in here.parents else [])]
        settings = [typed_values.restored(each) for each in option.conformance_set]
        consumer = option.conformance_consumer and typed_values.restored(option.conformance_consumer)
        project = load_project(folders, file or None, settings, consumer, transports)
        bundled_only = config.args_source is not pytest.Config.ArgsSource.ARGS
        known_failures.check(project.config, bundled_only=bundled_only)
        if seed is None:
            seed = secrets.randbelow(10**6) if option.conformance_seed is None else option.conformance_seed
        command = ["conformance", "run"] if config.pluginmanager.has_plugin(CLI_PLUGIN) else ["pytest"]
        given = [
            ("--consumer", consumer and typed_values.marked_command(consumer, project)),
            ("--conformance-config", option.conformance_config),
        ]
        given += [
            *(("--conformance-set", each) for each in typed_values.marked_settings(settings, project)),
            ("--conformance-seed", seed),
        ]
        command += [f"{name}={value}" for name, value in given if value is not None]
        subjects = subjects_of(project, transports, seed)
        if not bundled_only or _asks_for_other_scenarios(option.markexpr):
            subjects = {name: replace(each, only_story=False) for name, each in subjects.items()}
        return cls(project, subjects, seed, output_folder(config), command)

    @property
    def harness_version(self) -> str:
        return version("pytest-crash-conformance")

    def effective_config(self, transport: str) -> Config:
        """With the defaults that this transport gives, and without the options of any other."""
        subject = self.subjects[transport]
        own = {"claims": subject.claims, "transport": {transport: subject.options}}
        config = self.project.config
        effect = config.effect if isinstance(config.effect, tuple) else config.effects[0]
        return config.model_copy(update={**own, "effect": effect})

    def repeat(self, transport: str, selection: list[str]) -> str:
        """The command that runs one scenario again."""
        return shlex.join([*self.command, "--transport", transport, *selection])


def _asks_for_other_scenarios(markers: str) -> bool:
    """Than a story's. Without an [effect], those have the default one."""
    names = set(re.findall(r"\w+", markers))
    return "not" not in names and bool(names - {"outcome", "and", "or"})


def load_project(
    folders: Sequence[Path],
    file: Path | None,
    overrides: Sequence[str],
    consumer: str | None,
    transports: Sequence[Transport],
) -> Project:
    project = loader.load(folders, file, overrides, consumer)
    if consumer is not None:
        project = loader.without_image(project)
    for name in project.config.transport:
        registry.options_of(project, registry.transport(name))
    broker = project.config.broker
    if len(transports) > 1 and (broker.url or broker.image):
        raise InputError("broker.url and broker.image name one broker, so they go with one --transport")
    if broker.version is not None:
        if len(transports) > 1:
            raise InputError("broker.version is that of one broker, so it goes with one --transport")
        for transport in transports:
            try:
                at_version(transport.server_for(registry.options_of(project, transport)), broker.version)
            except InputError as error:
                raise InputError(f"broker.version: {error}") from None
    return project


def subjects_of(project: Project, transports: Sequence[Transport], seed: int) -> dict[str, Subject]:
    image = _image(project)
    return {transport.name: Subject.of(project, transport, seed, image) for transport in transports}


def output_folder(config: pytest.Config) -> Path:
    out: str = config.option.conformance_out
    return config.invocation_params.dir / os.path.expanduser(out)


def plays_scenarios(config: pytest.Config) -> bool:
    return not (config.option.collectonly or config.option.showfixtures or config.option.markers)


def _image(project: Project) -> Image | None:
    if not (name := (project.config.consumer.image or "").strip()):
        return None
    from conformance.brokers.runtimes.consumer_image import ConsumerImage  # The engine's client loads slowly.

    return ConsumerImage(name)
