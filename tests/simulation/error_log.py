"""Keeps the errors that the intake and the outbox log and then survive, so that a checker can see them."""

import logging

from contracts.errors import Superseded, TransientError

LOGGERS = ("forge.intake", "forge.outbox")
CAUSED_BY_FAULTS = (Superseded, TransientError)


class ErrorLog(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.unforeseen = []

    def emit(self, record):
        if record.name in LOGGERS and not any(isinstance(each, CAUSED_BY_FAULTS) for each in record.args):
            self.unforeseen.append(self.format(record))
