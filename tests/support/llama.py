"""A real `llama-server` that takes tools and returns calls, as a team would run one."""

import subprocess
from contextlib import contextmanager

import httpx

from adapters.models.local.weights import gguf_file
from adapters.programs.installer import LLAMA_SERVER, find_program
from adapters.programs.ports import reserve_port
from tests.support.common import wait_until

# The small model's own template drops tools. This one shows them, with a call to imitate.
# It keeps only the last line of a message, because more makes so small a model forget to call.
TEMPLATE = """
{%- set cue = "<|im_start|>assistant\\n<tool_call>\\n" %}
{%- if tools %}<|im_start|>system
Answer only by calling one of these functions:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
<|im_start|>user
Write the capital of Italy in capital.txt.<|im_end|>
{{ cue }}{"name": "write_file", "arguments": {"path": "capital.txt", "content": "Rome"}}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}
{{- cue if message.role == "assistant" else "<|im_start|>" ~ message.role ~ "\\n" }}
{{- (message.content or "").split("\\n")[-1] }}
{%- for call in message.tool_calls or [] -%}
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}{{ cue }}{% endif %}"""


@contextmanager
def llama_server(runner, model):
    port = reserve_port()
    argv = [runner.run(find_program(LLAMA_SERVER)), "--model", gguf_file(model), "--host", "127.0.0.1"]
    argv += ["--port", str(port), "--temp", "0", "--threads", "1", "--jinja", "--chat-template", TEMPLATE]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_healthy(port))
            assert process.poll() is None, "llama-server did not start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def is_healthy(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
