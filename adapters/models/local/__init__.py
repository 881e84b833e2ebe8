"""Kind `local`: a `llama-server` that lives as long as the worker, spoken to in Chat Completions."""

import asyncio
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from adapters.models.chat import ChatCompletions, ChatModel
from adapters.models.local.weights import gguf_file
from adapters.models.transport import hosted_model
from adapters.programs.installer import LLAMA_SERVER, find_program
from adapters.programs.ports import reserve_port
from common.text import decode_output
from contracts.conversation import ModelRequest, Reply
from contracts.errors import InfrastructureError
from contracts.settings.models import ProviderSettings

DEFAULT_MAX_OUTPUT_TOKENS = 1024
START_SECONDS = 600

# Asks Linux to end the server when its parent dies, even by SIGKILL, and then becomes the server.
_DIE_WITH_PARENT = (
    "import ctypes, os, sys\n"
    "if sys.platform == 'linux': ctypes.CDLL(None).prctl(1, 9)\n"
    "if os.getppid() == int(sys.argv[1]): os.execv(sys.argv[2], sys.argv[2:])"
)


def connect(provider: ProviderSettings, environment: Mapping[str, str]) -> "LocalModel":
    return LocalModel(provider)


class LocalModel:
    def __init__(self, provider: ProviderSettings) -> None:
        output_limit = provider.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS
        # The server is started with no image encoder.
        self._provider = provider.but(max_output_tokens=output_limit, vision=False)
        self._servers: dict[str, tuple[asyncio.subprocess.Process, ChatModel]] = {}
        self._starting = asyncio.Lock()

    async def reply(self, request: ModelRequest) -> Reply:
        async with self._starting:
            running = self._servers.get(request.model)
            if running is None or running[0].returncode is not None:
                await self._start(request.model)
        return await self._servers[request.model][1].reply(request)

    async def close(self) -> None:
        for process, client in self._servers.values():
            await client.close()
            if process.returncode is None:
                process.kill()
                await process.wait()

    async def _start(self, model: str) -> None:
        program = await find_program(LLAMA_SERVER)
        weights = await asyncio.to_thread(gguf_file, model)
        port = reserve_port()
        key = secrets.token_hex(16)
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("LD_", "GGML_", "CUDA_"))}
        with tempfile.TemporaryFile() as log:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-c", _DIE_WITH_PARENT, str(os.getpid()), program),
                *("--model", weights, "--host", "127.0.0.1", "--port", str(port), "--no-webui", "--parallel", "1"),
                *("--ctx-size", str(self._provider.context_tokens), "--temp", "0"),
                env={**inherited, "LLAMA_API_KEY": key},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            address = f"http://127.0.0.1:{port}"
            provider = self._provider.but(base_url=f"{address}/v1", api_key_env="LLAMA_API_KEY")
            client = hosted_model(ChatCompletions(), provider, {"LLAMA_API_KEY": key})
            self._servers[model] = process, ChatModel(client)
            await _until_healthy(process, address, weights, log)


async def _until_healthy(process: asyncio.subprocess.Process, address: str, weights: Path, log: IO[bytes]) -> None:
    import httpx2

    deadline = time.monotonic() + START_SECONDS
    async with httpx2.AsyncClient(trust_env=False) as client:
        while process.returncode is None and time.monotonic() < deadline:
            try:
                if (await client.get(f"{address}/health")).is_success:
                    return
            except httpx2.TransportError:
                pass
            await asyncio.sleep(0.1)
    if process.returncode is None:
        process.kill()
    log.seek(0)
    ending = decode_output(log.read()[-1000:])
    raise InfrastructureError(f"llama-server did not start on {weights}. Check the model. Its log ends:\n{ending}")
