"""Lists the files of a consumer's project: what git tracks, or else the folder, less outputs and caches."""

import os
import shutil
import stat
import subprocess
from pathlib import Path
from tempfile import gettempdir

from conformance.brokers.runtimes.cache import cache_root
from conformance.config.redaction import CODE_SUFFIXES
from conformance.errors import InputError
from conformance.history.file import HISTORY_FILE
from conformance.reports.ownership import REPORTS, is_ours

MOST_FILES = 100_000
MOST_BYTES = 2 * 1024**3
_CACHES = {
    *(".git", ".hg", ".idea", "__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache"),
    *(".hypothesis", ".tox", ".nox", ".gradle", ".cache"),
    # xdist copies these into a remote worker's folder.
    *("pytest", "_pytest"),
}
# A folder that holds one of these is a cache, or an environment of installed libraries.
_CACHE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")
_OUTPUTS = (".log", ".pyc", ".pid", ".sig", ".swp", ".DS_Store", ".coverage", "nohup.out")
_CODE = tuple(f".{suffix}" for suffix in CODE_SUFFIXES)


class ProjectFiles:
    def __init__(self, folder: Path) -> None:
        self.found: set[Path] = set()
        self._folder = folder
        self._bytes = self._looked_at = 0

    def add_project(self, folder: Path, above: frozenset[str] = frozenset()) -> str:
        """Says which of the two it took. Code that git does not know yet runs all the same, so it counts."""
        if not (tracked := _git_files(folder, "--cached")):
            self.add(folder, above=above)
            return "its folder"
        above |= {os.path.realpath(folder)}
        new = _git_files(folder, "--others", "--exclude-standard")
        for name in (*tracked, *(name for name in new if self._is_new_code(folder, name))):
            # A folder in this list is a link or a submodule.
            if not (folder / name).is_dir():
                self.add(folder / name)
            elif os.path.realpath(folder / name) not in above:
                self.add_project(folder / name, above)
        return "the files that git tracks"

    def add(self, path: Path, *, code_only: bool = False, above: frozenset[str] = frozenset()) -> None:
        """A file, or all in a folder. Links are followed, but not back into a folder `above`."""
        self._looked_at += 1
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode) and (real := os.path.realpath(path)) not in above:
                for inner in (each for each in path.iterdir() if not _is_cache(each)):
                    self.add(inner, code_only=code_only, above=above | {real})
        except OSError:
            return
        wanted = path.name.endswith(_CODE) if code_only else not _is_output(path)
        if wanted and stat.S_ISREG(status.st_mode) and path not in self.found:
            self.found.add(path)
            self._bytes += status.st_size
        if self._looked_at > MOST_FILES or self._bytes > MOST_BYTES:
            raise InputError(
                f"{self._folder} is too much for the consumer's digest: it has over {MOST_FILES:,} files or 2 GiB. "
                "Run from the consumer's own folder, or list its code in consumer.sources"
            )

    def _is_new_code(self, folder: Path, name: str) -> bool:
        is_code = name.endswith(_CODE) or (folder / name).is_dir()
        return is_code and not any(
            _is_cache(folder / part) for part in (Path(name), *Path(name).parents[:-1])
        )


def _git_files(folder: Path, *options: str) -> list[str]:
    if not shutil.which("git"):
        return []
    listed = subprocess.run(
        ["git", "-C", folder, "ls-files", "-z", *options], capture_output=True, stdin=subprocess.DEVNULL
    )
    return [name for name in os.fsdecode(listed.stdout).split("\0") if name.strip("./")]


def _is_cache(path: Path) -> bool:
    if path.name in _CACHES:
        return True
    return os.path.isdir(path) and (
        any(os.path.exists(path / mark) for mark in _CACHE_MARKS)
        or path in (cache_root(), Path(gettempdir()))
    )


def _is_output(path: Path) -> bool:
    """The harness's own files are told by their content, as any folder can hold them."""
    return path.name.endswith(_OUTPUTS) or (path.name in (*REPORTS, HISTORY_FILE) and is_ours(path))
