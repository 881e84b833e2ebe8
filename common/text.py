"""Making outside text safe to store, send and show."""

import difflib
import re
from collections.abc import Iterable

from pydantic import JsonValue

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
SHORTEST_SECRET = 8


def storable(text: str) -> str:
    """Without the NULs and lone surrogates that JSON or PostgreSQL refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def decode_output(output: bytes) -> str:
    return storable(_TERMINAL_ESCAPE.sub("", output.decode(errors="replace")))


def printable(text: str) -> str:
    """With every character that could steer a terminal spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clip(text: str, max_chars: int) -> str:
    """The head and the tail, with the size of what lay between."""
    if len(text) <= max_chars:
        return text
    half = max_chars // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"


def one_line(text: str, max_chars: int = 72) -> str:
    line = printable(" ".join(text[: max_chars * 20].split()))
    return line if len(line) <= max_chars else line[: max_chars - 3].rstrip() + "..."


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word[:100], known, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from: {', '.join(known)}" if known else "remove it"


class Redactor:
    """Removes the values of the secrets that the settings name."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # Shorter values are placeholders such as "none", and would match ordinary words.
        long_enough = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return storable(text)

    def json(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {self(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return self(value) if isinstance(value, str) else value

    def finds(self, content: bytes) -> bool:
        return any(secret.encode(errors="surrogateescape") in content for secret in self._secrets)
