"""Which messages are in a connection's open transaction, going by the words that begin and end one."""

import re
from collections.abc import Sequence

# As Redis, SQL and MongoDB send them. A statement follows a packet's header, or another statement.
_MARKS = re.compile(
    rb"(?P<begin>\$5\r\nmulti\r\n|[\0-\3;] *(?:begin|start transaction)\b|\x08startTransaction\0)"
    rb"|(?P<commit>\$4\r\nexec\r\n|[\0-\3;] *commit\b|commitTransaction\0)"
    rb"|(?P<rollback>\$7\r\ndiscard\r\n|[\0-\3;] *rollback\b(?! to)|abortTransaction\0)"
    rb"|[\0-\3;] *set [^\0;]{0,200}?autocommit *= *(?:(?P<manual>0|off|false)|(?P<automatic>1|on|true))",
    re.IGNORECASE,
)


class Transaction:
    """In a protocol with other words, every request stands alone."""

    def __init__(self) -> None:
        self.ids: dict[str, None] = {}
        self._begun = False
        # Without autocommit, one transaction begins where the other ends.
        self._manual = False

    def follow(self, request: bytes, named: Sequence[str]) -> list[str]:
        """Takes a request that goes to the server. Returns the messages whose writes it would make final."""
        final: list[str] = []
        for mark in (match.lastgroup for match in _MARKS.finditer(request)):
            if mark in ("commit", "automatic"):
                final += self.ids
            if mark in ("manual", "automatic"):
                self._manual = mark == "manual"
            if mark != "manual":
                self.ids, self._begun = {}, mark == "begin"
            if mark == "commit":
                final += named
            elif mark == "rollback":
                named = ()
        if self._begun or self._manual:
            self.ids |= dict.fromkeys(id for id in named if id not in final)
            return final
        return [*final, *named]
