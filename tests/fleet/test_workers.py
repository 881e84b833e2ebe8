import asyncio
import json
import signal
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from adapters.programs.temporal import EmbeddedTemporal
from tests.support.common import KEY
from tests.support.loopback import Loopback, Response
from tests.support.repos import FIX
from tests.support.wire import Hold, finish

pytestmark = pytest.mark.quick_check


class Collector(Loopback):
    def __init__(self):
        super().__init__()
        self.spans, self.raw = [], b""

    def answer(self, request):
        self.raw += request.body
        resources = ExportTraceServiceRequest.FromString(request.body).resource_spans
        self.spans += [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
        return Response(200, b"")


def test_a_split_fleet_hands_over_at_a_journal_entry_and_logs_and_traces_its_work(
    forge, shared_home, wire, repo, runner, tmp_path
):
    client, server = runner.run(EmbeddedTemporal(shared_home).connect())
    forge.configure(
        local_roots=[str(tmp_path)],
        temporal={"address": server.address, "task_queue": "split"},
        memory={"database_path": "fleet.db"},
    )
    wire.play(hold := Hold(FIX), finish())

    def worker(work, home, **env):
        return forge.start("worker", "--work", work, "--log", "json", FORGE_HOME=str(tmp_path / home), **env)

    with Collector() as collector:
        worker("control", "control", MODEL_KEY=None)
        first = worker("sandbox", "first", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, no_proxy="127.0.0.1")
        handle = runner.run(
            client.start_workflow("ForgeTicket", {"goal": "Fix add", "repo": str(repo)}, id="split", task_queue="split")
        )
        hold.wait()
        assert "attempt completed" in first.stderr.readline()  # the one that settled the recipe
        first.send_signal(signal.SIGTERM)
        assert "Finishing" in first.stderr.readline()
        hold.released.set()
        forge.finish(first, expect=130)
    assert len(wire.requests) == 1
    second = worker("sandbox", "second")
    result = runner.run(asyncio.wait_for(handle.result(), 120))
    assert (result["verified"], len(wire.requests)) == (True, 2)

    line = json.loads(second.stderr.readline())
    assert (line["run"], line["step"], line["message"]) == (result["run_id"], "implement", "attempt completed")
    spans = {span.name: span for span in collector.spans}
    assert {span.trace_id.hex() for span in spans.values()} == {result["run_id"].replace("-", "")}
    assert spans["chat wire"].parent_span_id == spans["invoke_agent implementer"].span_id
    assert {each.key: each.value.int_value for each in spans["chat wire"].attributes}[
        "gen_ai.usage.input_tokens"
    ] == 100
    assert b"Fix add" not in collector.raw and KEY.encode() not in collector.raw


@pytest.fixture
def behind_mutual_tls(shared_home, runner, tmp_path):
    """The embedded server, behind a terminator that wants a client certificate. Also yields what it relayed."""
    for name in ("server", "client"):
        names = [
            "-subj",
            f"/CN={name}",
            "-addext",
            "subjectAltName=DNS:temporal.test",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        subprocess.run(
            [
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "ec",
                "-pkeyopt",
                "ec_paramgen_curve:P-256",
                "-nodes",
                *names,
                *files,
            ],
            check=True,
            capture_output=True,
        )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "client.pem")
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    port, sent = runner.run(EmbeddedTemporal(shared_home).connect())[1].port, bytearray()

    async def copy(reader, writer, kept):
        with suppress(OSError):
            while data := await reader.read(65536):
                kept += data
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, upstream[1], sent), copy(upstream[0], writer, bytearray()))

    server, stop = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)), asyncio.Event()
    loop = runner.get_loop()
    serving = threading.Thread(target=loop.run_until_complete, args=(stop.wait(),))
    serving.start()
    yield server.sockets[0].getsockname()[1], sent
    loop.call_soon_threadsafe(stop.set)
    serving.join()
    server.close()


def test_temporal_is_reached_with_mutual_tls_and_an_api_key(forge, wire, behind_mutual_tls):
    (port, sent), wire.otherwise = behind_mutual_tls, finish()
    forge.configure(
        temporal={"address": f"127.0.0.1:{port}", "tls_ca_file": "server.pem", "tls_server_name": "temporal.test"}
    )
    assert "FAILED temporal" in forge("doctor", expect=2).stdout
    forge.configure(
        temporal={"tls_cert_file": "client.pem", "tls_key_file": "client.key", "api_key_env": "TEMPORAL_KEY"}
    )
    assert "TEMPORAL_KEY is not set" in forge("doctor", expect=2).stdout
    # HTTP/2 writes each `&` of a header as the byte F8, when it begins on a byte's edge; eight shifts cover the rest.
    forge("doctor", TEMPORAL_KEY="&" * 64)
    assert any(bytes([(0xF8F8 >> shift) & 0xFF]) * 60 in sent for shift in range(8))
