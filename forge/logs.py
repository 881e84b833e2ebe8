"""The log of a process that stays up."""

import logging

from contracts.text import Redactor, printable


class _Plain(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return printable(self._redact(super().format(record)))


def start_logging(redact: Redactor) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain(redact))
    logging.getLogger().addHandler(handler)
    logging.getLogger("forge").setLevel(logging.INFO)
