"""The version of the rules, which says what profiles a run could cover. All runs are judged by the same checks."""

from pathlib import Path

from conformance.errors import InputError

# Raise it whenever a profile gets a new version.
RULES = 3


def require_known(rules: int, file: Path) -> None:
    if rules > RULES:
        raise InputError(
            f"{file} was made under version {rules} of the rules, which is newer than {RULES}; "
            "upgrade conformance"
        )
    if rules < 1:
        raise InputError(f"{file} is damaged: there is no version {rules} of the rules")
