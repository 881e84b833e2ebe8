"""Makes outside text safe to store, send and show."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from pydantic import JsonValue

_UNSTORABLE = re.compile("[\x00\ud800-\udfff][\udc00-\udfff]?")
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Joiners, fillers and variation selectors that draw nothing, though Unicode does not class them as format characters.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_AUTH_SCHEME = re.compile(r"^[\w-]*(bearer|basic|token|key)\s+", re.IGNORECASE)  # as in "Bearer TOKEN"
SHORTEST_SECRET = 8


def storable(text: str) -> str:
    """Replaces the NULs and lone surrogates that JSON or PostgreSQL refuse."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub(_mended, text)


def _mended(match: re.Match[str]) -> str:
    """A pair of surrogates is one character, which a stream of JSON can split between two pieces."""
    return match[0].replace("\x00", "\ufffd").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def decode_output(output: bytes) -> str:
    return storable(_TERMINAL_ESCAPE.sub("", output.decode(errors="replace")))


def printable(text: str) -> str:
    """Escapes every character that could control a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def visible(text: str) -> str:
    """Drops the characters that draw nothing. Spaces and line breaks stay."""
    return "".join(each for each in _BLANK.sub("", text) if unicodedata.category(each) != "Cf")


def clip(text: str, max_chars: int) -> str:
    """Keeps the head and the tail, and says how much was left out between them."""
    if len(text) <= max_chars:
        return text
    half = max_chars // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"


def one_line(text: str, max_chars: int = 72) -> str:
    line = printable(" ".join(text[: max_chars * 20].split()))
    return line if len(line) <= max_chars else line[: max_chars - 3].rstrip(" .") + "..."


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word[:100], known, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from: {', '.join(known)}" if known else "remove it"


class Redactor:
    """Replaces secrets with `[secret]`, and makes the text storable."""

    def __init__(self, secrets: Iterable[str], later_secrets: Callable[[], Iterable[str]] = tuple) -> None:
        """`later_secrets` is called on every use, and returns all the secrets that have become known since."""
        given = frozenset(secrets)
        # A server may echo a header's credential without its scheme.
        self._secrets = given | {_AUTH_SCHEME.sub("", secret) for secret in given}
        self._later_secrets = later_secrets

    def __call__(self, text: str) -> str:
        return _redact_text(text, self._current())

    def json(self, value: JsonValue) -> JsonValue:
        return _redact_json(value, self._current())

    def finds(self, content: bytes) -> bool:
        return any(secret.encode(errors="surrogateescape") in content for secret in self._current())

    def _current(self) -> list[str]:
        """Longest first, because one secret may contain another."""
        secrets = self._secrets.union(self._later_secrets())
        # Shorter values are placeholders such as "none", and would match ordinary words.
        return sorted((secret for secret in secrets if len(secret) >= SHORTEST_SECRET), key=len, reverse=True)


def storable_json(value: JsonValue) -> JsonValue:
    """Applies `storable` to every string in the value."""
    return _redact_json(value, ())


def _redact_text(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return storable(text)


def _redact_json(value: JsonValue, secrets: Sequence[str]) -> JsonValue:
    if isinstance(value, dict):
        return {_redact_text(key, secrets): _redact_json(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_json(item, secrets) for item in value]
    return _redact_text(value, secrets) if isinstance(value, str) else value


def first_word(text: str) -> tuple[str, str]:
    """The first word and the text after it. Either may be empty."""
    word, rest = [*text.split(maxsplit=1), "", ""][:2]
    return word, rest
