"""Wire replies that take the `task` workflow through, whichever step is asking."""

from tests.support.repos import FIX
from tests.support.wire import finish


def task_reply(request):
    system, opening = (message["content"] for message in request["messages"][:2])
    if "You are the implementer" in system and len(request["messages"]) == 2:
        return FIX
    if "a person asks" in opening:
        return finish(artifact="Because of the tests.")
    if 'Revise "plan"' in opening:
        return finish(artifact="Second plan.")
    return finish(artifact="First plan." if 'Write the document "plan"' in opening else "Fine.")
