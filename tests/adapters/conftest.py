import pytest

from adapters.models import Models
from contracts.conversation import MESSAGE, ModelRequest
from contracts.settings.models import ProviderSettings
from tests.support.common import KEY
from tests.support.dialects import FINISH, OPENING


@pytest.fixture
def ask(wire, runner):
    """Plays one reply to the real adapter, and returns it as it would be read from the journal after a crash."""
    models = Models({"MODEL_KEY": KEY})

    def ask(kind, reply, *messages, request=None, **options):
        wire.play(reply)
        provider = ProviderSettings(
            **{"kind": kind, "base_url": wire.url, "api_key_env": "MODEL_KEY", "default_model": "m", **options}
        )
        asked = ModelRequest(**{"model": "m", "messages": (*OPENING, *messages), "tools": (FINISH,), **(request or {})})
        answer = runner.run(models(provider).reply(asked)).but(model=asked.model)
        return MESSAGE.validate_json(answer.model_dump_json(exclude_none=True))

    yield ask
    runner.run(models.close())
