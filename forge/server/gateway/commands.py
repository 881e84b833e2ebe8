"""Commands that arrive over HTTP, from the API or the console."""

from pydantic import ConfigDict, Field

from contracts.commands import CommandArguments, Verb
from forge.local import control
from forge.session import Session, command_of
from views.status import Status


class CommandRequest(CommandArguments):
    """A command. Sending one `id` twice obeys it once."""

    model_config = ConfigDict(defer_build=False)  # or FastAPI warns

    name: Verb
    id: str | None = Field(default=None, min_length=1, max_length=200)
    actor: str = Field(default="the operator's API", max_length=200)


async def obey(session: Session, run: str, order: CommandRequest) -> Status:
    command = command_of(**session.services.redact.json(order.model_dump(exclude_none=True)))  # type: ignore[arg-type]
    return await control.hand_over(session, await session.find_run(run), command)
