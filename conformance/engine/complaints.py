"""The last error that a consumer has printed, and what its words give away."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from conformance.engine.instance import Instance
from conformance.engine.launch import why_withheld

_ADDRESS = re.compile(
    r"connection ?refused|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|no such host|UnknownHost|name or service not known"
    r"|name resolution|failed to connect|couldn't connect|ConnectError|ConnectException|invalid URL"
    r"|unknown url type|MissingSchema|unsupported protocol|failed to parse URL|HTTP Error \d",
    re.IGNORECASE,
)
_BODY = re.compile(
    r"Decod\w*(Error|Exception)|Pars\w*(Error|Exception)|ValidationError|MessageConversion|[Dd]eseriali[sz]"
    r"|[Uu]nmarshal|not valid JSON|in JSON at|invalid character '|KeyError: '\w*[a-z]\w*'"
    r"|unregistered task|unknown message"
)
_ERROR = re.compile(r"\w(Error|Exception)\b|\b(ERROR|[Ee]rror|FATAL|panic)\b(?!s)")
# A frame of a stack trace, or a line of source that one quotes.
_FRAME = re.compile(r"\s+(at |File |raise |throw |except )")
_VARIABLE = re.compile(
    r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\W{1,3}(?:is )?(?:not set|unset|required|missing)"
)


class Complaint(NamedTuple):
    line: str

    @classmethod
    def among(cls, lines: Sequence[str]) -> "Complaint | None":
        """The last line that gives a cause away, else the last that looks like an error."""
        said = [line.strip()[:300] for line in reversed(lines) if not _FRAME.match(line)]
        for patterns in ((_VARIABLE, _ADDRESS, _BODY), (_ERROR,)):
            if line := next((line for line in said if any(each.search(line) for each in patterns)), None):
                return cls(line)
        return None

    @property
    def about_an_address(self) -> bool:
        return bool(_ADDRESS.search(self.line))

    @property
    def about_the_body(self) -> bool:
        return bool(_BODY.search(self.line))

    def unset_variable(self, instance: Instance) -> str | None:
        """What to do, if it names a variable that the instance did not have."""
        found = _VARIABLE.search(self.line)
        if not found or (name := found[1] or found[2]) in instance.launch.environment(instance.given):
            return None
        if name.startswith("CONFORMANCE_"):
            reason = why_withheld(name.removeprefix("CONFORMANCE_").lower())
            return f"It reads {name}, which {reason or 'the harness does not give with this [effect] and [services]'}."
        return f"It reads the variable {name}, which is not set. Give it under [consumer.env]."
