"""Decides what to leave out of a conversation after its server refused a request.

Each omission removes something that the request held, so a server that refuses everything still pauses the run.
"""

from agent.conversation import OPENING, Conversation
from contracts.conversation import Omission, Reply, images_of
from contracts.errors import ContextOverflow, NeedsPerson, RequestRefused, TransientError


def after(error: ContextOverflow | NeedsPerson, conversation: Conversation) -> Omission | None:
    sent = conversation.recall()[OPENING:]
    holds_reasoning = any(isinstance(message, Reply) and message.native for message in sent)
    if isinstance(error, RequestRefused) and error.about_reasoning and holds_reasoning:
        return Omission(omits="reasoning", text=f"Earlier reasoning is no longer sent. {error}")
    if any(map(images_of, sent)) and _images_may_cause(error, conversation):
        return Omission(omits="images", text=f"Earlier images are no longer sent. {error}")
    return None


def _images_may_cause(error: ContextOverflow | NeedsPerson, conversation: Conversation) -> bool:
    """Servers word a refusal of images in too many ways to list, so any refusal of the request counts."""
    if isinstance(error, RequestRefused | ContextOverflow):
        return True
    # A server that crashes on an image looks like an outage, until it does so again after a resume.
    last_reply = conversation.last_reply
    no_reply_since_resume = last_reply is not None and last_reply.resumes < conversation.resumes
    return isinstance(error.__cause__, TransientError) and no_reply_since_resume
