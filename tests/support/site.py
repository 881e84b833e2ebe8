"""A loopback web server, which can also be an authenticated package index."""

import base64
import io
import json
import ssl
import subprocess
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.background import InBackground
from tests.support.common import need
from tests.support.wire import Hold

PASSWORD = "index-password-7d41"
AUTHORIZATION = "Basic " + base64.b64encode(f"builder:{PASSWORD}".encode()).decode()


class Site(InBackground, ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, authorization=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.authorization, self.pages, self.requests = authorization, {"/": b"hello"}, []
        self.authority = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.authority}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.start()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def index_settings(self, *kinds):
        paths = {"python": "/simple", "npm": "/"}
        secret = {"username": "builder", "password_env": "INDEX_PASSWORD"}
        return [{"kind": kind, "url": self.url + paths[kind], **secret} for kind in kinds]

    def add_wheel(self, name, source):
        file, about = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
        with zipfile.ZipFile(content := io.BytesIO(), "w") as wheel:
            wheel.writestr(f"{name}.py", source)
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/RECORD", "")
        self.pages[f"/simple/{name}/"] = f'<a href="/files/{file}">{file}</a>'.encode()
        self.pages[f"/files/{file}"] = content.getvalue()

    def add_npm_package(self, name, files, **manifest):
        manifest = {"name": name, "version": "1.0.0", **manifest}
        with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), **files}.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size, entry.mode = len(text.encode()), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        version = manifest["version"]
        release = manifest | {"dist": {"tarball": f"{self.url}/{name}/-/{name}-{version}.tgz"}}
        self.pages[f"/{name}"] = json.dumps(
            {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
        ).encode()
        self.pages[f"/{name}/-/{name}-{version}.tgz"] = content.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append((self.command, self.path, self.headers["Authorization"]))
        page = site.pages.get(self.path)
        page = page() if callable(page) else page
        if isinstance(page, Hold):
            page.reached.set()
            page.released.wait()
            return
        status = 401 if site.authorization not in (None, self.headers["Authorization"]) else 200 if page else 404
        body = page if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if self.path.startswith("/simple") else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET

    def log_message(self, *_):
        pass


def make_certificate(folder):
    """Self-signed, with its key in the same file, as a careless bundle might have it."""
    need("openssl")
    path = folder / "site.pem"
    argv = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=site",
    ]
    made = subprocess.run(
        [*argv, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-"], capture_output=True, check=True
    )
    path.write_bytes(made.stdout)
    return path
