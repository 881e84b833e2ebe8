"""Decodes the workflow's input and its signals. Nothing here may fail a workflow task."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from common.text import Redactor, one_line, suggest
from contracts.commands import Command, Verb, parse_command
from contracts.events import CommandRefused
from contracts.run import StartRequest, StoredRun

NO_PAYLOAD = RawValue(Payload())


def decode_start(payload: RawValue) -> StoredRun | StartRequest:
    try:
        given = _plain(payload)
        if isinstance(given, dict) and "run_id" in given:
            return StoredRun.model_validate(given)
        return StartRequest.model_validate(given)
    except Exception as error:
        message = (
            f"ForgeTicket cannot use this input ({_fault(error)}). "
            f'Give it {{"goal": "...", "repo": "..."}} or {{"ticket": "..."}}.'
        )
        raise ApplicationError(message, non_retryable=True) from None


def decode_command(name: str, payloads: Sequence[RawValue]) -> Command | CommandRefused:
    fallback_id = str(workflow.uuid4())
    try:
        (payload,) = payloads or [NO_PAYLOAD]
        given = Redactor([]).json(_plain(payload))  # with no secrets, this only makes the text storable
        if given is None:  # any other empty value, such as `false`, is malformed
            given = {}
        return parse_command({"id": fallback_id, **given, "name": name})  # type: ignore[dict-item]
    except Exception as error:
        return CommandRefused(
            id=fallback_id, name=one_line(name), reason=f"the signal is malformed ({_fault(error, skip=1)})"
        )


def _plain(payload: RawValue) -> Any:
    return None if payload is NO_PAYLOAD else workflow.payload_converter().from_payload(payload.payload)


def _fault(error: Exception, skip: int = 0) -> str:
    """`skip` leaves out the first parts of the location, such as the name that picked a command's class."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        if first["type"] == "union_tag_invalid":
            return f"no command has that name; {suggest(first['ctx']['tag'], get_args(Verb))}"
        return one_line(f"{'.'.join(map(str, first['loc'][skip:])) or 'input'}: {first['msg']}", 200)
    return "it is not one JSON object"
