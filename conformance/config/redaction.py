"""Takes secrets out of what others print: the values that the harness knows, and the usual patterns."""

import re
from collections.abc import Iterator
from functools import lru_cache

MASK = "***"
CODE_SUFFIXES = (
    *("py", "js", "mjs", "cjs", "ts", "go", "java", "kt", "scala", "rb", "rs", "cs", "php", "sh"),
    *("c", "cpp", "ex", "sql", "class", "jar", "dll"),
)
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_.-]pass|pwd|secret|token|credentials?|authorization|[_.-]auth|cookie|signature"
    r"|(?:api|access|account|private|secret|license|signing)[_-]?key)"
)
_QUOTE = r"""\\*["']"""
_IS = rf"(?:{_QUOTE})? *[=:] *"
_IN_A_NAME = "pass pwd secret token credential auth cookie signature _key -key ikey skey tkey ekey gkey"
# In each, the last group that matched is the secret. It is tried only on text with one of its words: logs can be huge.
_PATTERNS = {
    re.compile(pattern, re.IGNORECASE | re.MULTILINE): words.split(" ")
    for pattern, words in {
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*-----|\Z))": "-----begin",
        # A line of such a key that is printed by itself.
        r"^([a-z0-9+/]{64})\r?$": "\n",
        # A password may hold a slash, but digits before one are a port.
        r"""://((?:[^\s/:@"']{0,128}:(?!\d+/)[^\s"']{0,512}|[^\s/"']{1,512}))@""": "@",
        rf"(?:authorization|cookie|SharedAccessSignature){_IS}(?:{_QUOTE})?([^\r\n\"'\\]+)": "auth cookie signature",
        rf"""{SECRET_NAME}{_IS}(?:\\*"((?:\\[^"]|[^"\\\n])*)|\\*'([^'\n]*)|([^\s;&"']+))""": _IN_A_NAME,
        rf"--[\w-]{{0,40}}{SECRET_NAME} +([^\s-]\S*)": "--",
        r"\bBearer +([\w.~+/=-]{8,})": "bearer",
        r"[?&](?:key|sig|auth)=([^\s&\"']+)": "key= sig= auth=",
        r"hooks\.slack\.com/services/([\w/]+)": "slack",
        r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)": "eyj",
        r"\b([sr]k_(?:live|test)_\w+|xox[a-z]-[\w-]+|AKIA\w{16})": "k_live k_test xox akia",
        r"\b(gh[opsu]_\w{20,})": "gho_ ghp_ ghs_ ghu_",
    }.items()
}


class Named(str):
    """A value that is replaced by its name, so that a log still reads well if it was no secret after all."""

    name = ""

    @classmethod
    def of(cls, value: str, name: str) -> "Named":
        named = cls(value)
        named.name = name
        return named


def redact(text: str, secrets: tuple[str, ...] = ()) -> str:
    """Hides each of `secrets`, and what looks like a password, a key or a token."""
    if any(secret in text for secret in secrets):
        text = _any_of(secrets).sub(lambda found: _mask_for(secrets[secrets.index(found[0])]), text)
    lowered = text.lower()
    for pattern, words in _PATTERNS.items():
        if any(word in lowered for word in words):
            text = pattern.sub(_masked, text)
    return text


def recognised(text: str) -> Iterator[str]:
    """What the patterns take for secrets."""
    found = (each for pattern in _PATTERNS for each in pattern.finditer(text))
    return (each[each.lastindex or 0] for each in found)


@lru_cache(maxsize=16)
def _any_of(secrets: tuple[str, ...]) -> re.Pattern[str]:
    """But not as the name of a source file, as in a stack trace."""
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(rf"(?:{alternatives})(?![\w-]*\.(?:{'|'.join(CODE_SUFFIXES)})\b)")


def _mask_for(secret: str) -> str:
    return f"<{secret.name}>" if isinstance(secret, Named) else MASK


def _masked(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]
