"""Moves sequences on, so that their numbers can be told from data wherever they turn up."""

from collections.abc import Iterable

from conformance.interfaces.services import Numbered

FIRST, BLOCK = 730_000, 20_000
# A client that takes numbers in batches may count down from the one that it is given.
SLACK = 1000


class Numbering:
    """Each sequence gets a block of its own. Plays that are compared use different halves, and so share no number."""

    def __init__(self, *, second_half: bool) -> None:
        self.blocks: list[tuple[int, int]] = []
        self._offset = SLACK + second_half * BLOCK // 2
        self._moved: set[tuple[Numbered, str]] = set()

    def move_new_sequences(self, databases: Iterable[Numbered]) -> None:
        for database in databases:
            for name, value, greatest in sorted(database.sequences()):
                start = max(FIRST, (value // BLOCK + 2) * BLOCK, *(end for _, end in self.blocks))
                if (database, name) not in self._moved and start + BLOCK <= greatest:
                    database.move_sequence(name, start + self._offset)
                    self._moved.add((database, name))
                    self.blocks.append((start, start + BLOCK))
