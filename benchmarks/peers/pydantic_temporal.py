"""pydantic-ai, made durable on Temporal, with one tool that reads a file."""

import asyncio
import sys
import uuid
from pathlib import Path

from pydantic_ai import Agent, UsageLimits, __version__
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker


async def read_file(path: str) -> str:
    return Path(path).read_text()


model = OpenAIChatModel("instant", provider=OpenAIProvider(base_url=sys.argv[1]))
agent = Agent(model, name="reader", tools=[read_file], capabilities=[TemporalDurability()])


@workflow.defn
class Reading(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self) -> str:
        return (await agent.run("Read.", usage_limits=UsageLimits(request_limit=None))).output


async def main():
    client, name = await Client.connect(sys.argv[2], plugins=[PydanticAIPlugin()]), uuid.uuid4().hex
    async with Worker(client, task_queue=name, workflows=[Reading], workflow_runner=UnsandboxedWorkflowRunner()):
        handle = await client.start_workflow(Reading.run, id=name, task_queue=name)
        await handle.result()
    print(__version__, (await handle.describe()).raw_info.history_size_bytes)


asyncio.run(main())
