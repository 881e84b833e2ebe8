"""A company's network on loopback: Squid with a password, a private authority, and names that only Squid resolves."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import which
from urllib.parse import urlsplit

from adapters.egress.certificates import interception_context
from adapters.network import BUNDLE_VARIABLES
from adapters.programs.ports import reserve_port
from tests.support.background import InBackground
from tests.support.common import missing, wait_until

HOST = "server.company.test"
PASSWORD = "proxy-password-91c4"

_CONFIGURATION = """
http_port 127.0.0.1:{port}
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/passwords
auth_param basic children 1 startup=1
acl ours dstdomain -n {host}
acl staff proxy_auth REQUIRED
http_access deny !ours
http_access allow staff
http_access deny all
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname proxy.company.test
shutdown_lifetime 0 seconds
"""


class Company:
    """Nothing but the proxy knows HOST, so whatever reaches a server by that name came through the proxy."""

    def __init__(self, folder, port):
        self.port = port
        self.tls, root = interception_context(HOST)
        self.authority_file = folder / "authority.pem"
        self.authority_file.write_text(root)

    def proxy(self, password=PASSWORD):
        return f"http://forge:{password}@127.0.0.1:{self.port}"

    def environment(self):
        """None unsets a variable."""
        proxies = [f"{kind}_proxy" for kind in ("http", "https", "all", "no")]
        unset = dict.fromkeys([*proxies, *map(str.upper, proxies), *BUNDLE_VARIABLES, "SSL_CERT_DIR"])
        return unset | {"HTTPS_PROXY": self.proxy(), "SSL_CERT_FILE": str(self.authority_file)}

    @contextmanager
    def publish(self, url):
        """Serves a loopback server over TLS as HOST, and gives its address there."""
        with _TlsFront(self.tls, urlsplit(url).port) as front:
            front.start()
            yield f"https://{HOST}:{front.server_address[1]}{urlsplit(url).path}"


@contextmanager
def company_network():
    squid = which("squid", path=f"{os.environ['PATH']}:/usr/sbin") or missing("squid")
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), reserve_port()
        folder.chmod(0o755)  # started by root, Squid becomes another user
        digest = subprocess.check_output(["openssl", "passwd", "-apr1", PASSWORD], text=True)
        (folder / "passwords").write_text(f"forge:{digest}")
        (folder / "hosts").write_text(f"127.0.0.1 {HOST}\n")
        (folder / "squid.conf").write_text(_CONFIGURATION.format(port=port, folder=folder, host=HOST))
        argv = [squid, "-N", "-n", f"forge{port}", "-f", folder / "squid.conf"]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                wait_until(lambda: process.poll() is not None or listens(port))
                assert process.poll() is None, "Squid did not start"
                yield Company(folder, port)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGINT)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _TlsFront(InBackground, socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, tls, port):
        super().__init__(("127.0.0.1", 0), None)
        self.tls, self.port = tls, port

    def finish_request(self, request, client_address):
        with (
            suppress(OSError),
            self.tls.wrap_socket(request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", self.port)) as server,
        ):
            other = {client: server, server: client}
            while True:
                ready = client if client.pending() else select.select(list(other), [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                other[ready].sendall(data)
