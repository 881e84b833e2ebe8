import pytest
from pydantic import ValidationError

from contracts.commands import Cancel, parse_command


def test_a_command_keeps_its_own_arguments_and_is_stored_with_every_field():
    command = parse_command({"id": "1", "name": "cancel", "text": "Why.", "step": "plan", "option": 2})
    assert command == Cancel(id="1", text="Why.")
    others = dict.fromkeys(["actor", "artifact", "step", "option", "check", "repository", "definition", "authority"])
    assert command.model_dump() == {"id": "1", "name": "cancel", "text": "Why.", **others}


@pytest.mark.parametrize("fields", [{"option": "two"}, {"authority": {}}, {"definition": {}}, {"colour": "red"}])
def test_an_argument_that_is_malformed_or_not_allowed_is_refused_even_if_it_is_unused(fields):
    with pytest.raises(ValidationError):
        parse_command({"id": "1", "name": "cancel", **fields})
