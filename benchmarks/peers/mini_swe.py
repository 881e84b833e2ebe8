"""mini-swe-agent with its local shell, and with no trajectory saved, which is its fastest setting."""

import sys

from minisweagent import __version__
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

model = LitellmModel(model_name="openai/instant", model_kwargs={"api_base": sys.argv[1]}, cost_tracking="ignore_errors")
DefaultAgent(model, LocalEnvironment(), system_template="You work.", instance_template="{{task}}", cost_limit=0).run(
    "Read."
)
print(__version__)
