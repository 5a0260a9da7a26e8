"""What the consumer's digest covers."""

import subprocess

import pytest

from conformance.config import loader
from conformance.errors import InputError
from conformance.session import project_files
from conformance.session.identity import identify


def digest(folder, command="python -m shop", *settings):
    return identify(loader.load([folder], None, settings, command)).digest


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def counts(path, *arguments):
    before = digest(*arguments)
    write(path, "changed")
    return digest(*arguments) != before


@pytest.fixture(params=["folder", "git"])
def project(request, tmp_path):
    folder = tmp_path / "service"
    for name in (
        "shop/__main__.py",
        "shop/inbox.py",
        "settings.yaml",
        "../library/store.py",
        "../other/a.py",
    ):
        write(folder / name, "")
    write(folder / ".gitignore", "build\n")
    (folder / "linked").symlink_to("../library")
    (folder / "shop/loop").symlink_to("..")
    if request.param == "git":
        subprocess.run("git init -q . && git add .", shell=True, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", ["shop/inbox.py", "settings.yaml", "../library/store.py", "shop/new.py"])
def test_any_file_of_the_project_counts(project, name):
    assert counts(project / name, project)


@pytest.mark.parametrize(
    "name", ["shop/__pycache__/a.pyc", "node_modules/a/b.js", "run.log", "../other/a.py"]
)
def test_outputs_caches_and_neighbours_do_not(project, name):
    assert not counts(project / name, project)


def test_nor_does_a_report_in_any_folder(project):
    before = digest(project)
    write(project / "out/results.json", '{"format": 3, "harness_version": "1", "transports": {}}')
    write(project / "out/nats/baseline/history.jsonl", '{"kind":"conformance-history"}')
    assert digest(project) == before
    assert counts(project / "shop/inbox.py", project)


@pytest.mark.parametrize(
    ("name", "command", "settings"),
    [
        ("build/worker", "build/worker", []),
        ("build/worker", "sh --rcfile=FOLDER/build/worker", []),
        ("build/A.class", "java -cp build:lib A", []),
        ("../other/b.py", "python ../other/a.py", []),
        ("../other/b.py", "python -m shop", ["consumer.env.PYTHONPATH=../other"]),
        ("../other/b.py", "python -m shop", ['consumer.sources=[".", "../other"]']),
    ],
)
def test_what_the_config_names_counts_though_ignored_or_outside(project, name, command, settings):
    write(project / name, "")
    assert counts(project / name, project, command.replace("FOLDER", str(project)), *settings)


def test_sources_narrow_it(project):
    narrowed = (project, "python -m shop", 'consumer.sources=["shop/*.py"]')
    assert not counts(project / "settings.yaml", *narrowed)
    assert counts(project / "shop/inbox.py", *narrowed)


def test_every_variable_and_argument_counts(tmp_path, monkeypatch):
    digests = set()
    for value in ("true", "false"):
        monkeypatch.setenv("BYPASS_INBOX", value)
        digests.add(digest(tmp_path, "true", f"consumer.env.BYPASS_INBOX={value}"))
        digests.add(digest(tmp_path, "true", 'consumer.pass_env=["BYPASS_INBOX"]', "consumer.env.A=1"))
        digests.add(digest(tmp_path, f"true --token={value}"))
    assert len(digests) == 6


def test_an_absurd_folder_is_refused_unread(tmp_path):
    with (tmp_path / "dump.bin").open("wb") as sparse:
        sparse.truncate(100 * project_files.MOST_BYTES)
    with pytest.raises(InputError, match=r"list its code in consumer\.sources"):
        digest(tmp_path)
    assert digest(tmp_path, "reference")
