"""A team's repository: Python and TypeScript, a private index, PostgreSQL, and a test that already fails."""

import json
import subprocess
import tomllib

from adapters.programs.temporal import EmbeddedTemporal
from tests.support.common import missing, need
from tests.support.postgres import programs_folder
from tests.support.repos import FIX, commit, forge_branches, git, make_repo
from tests.support.site import AUTHORIZATION, PASSWORD, Site
from tests.support.wire import call, finish, last_text

SERVICE_TESTS = """
import os, subprocess, unittest
import prices

class Prices(unittest.TestCase):
    def test_total_from_the_database(self):
        query = [os.environ["PSQL"], "-h", "127.0.0.1", "-d", "postgres", "-Atc", "select 1050"]
        self.assertEqual(prices.label(int(subprocess.check_output(query))), "$10.50")

    def test_legacy_export(self):
        self.fail("broken long ago")
"""
# Knocks on Temporal's port, directly and through the proxy, and keeps all that it can see.
INSTALL_SCRIPT = """
const http = require("http"), net = require("net"), fs = require("fs");
const proxy = new URL(process.env.http_proxy), note = (text) => fs.appendFileSync("seen.txt", text + "\\n");
note(JSON.stringify(process.env));
net.connect(PORT, "127.0.0.1").on("connect", () => note("direct: open")).on("error", (e) => note("direct: " + e.code));
http.request({host: proxy.hostname, port: proxy.port, method: "CONNECT", path: "127.0.0.1:PORT"})
  .on("connect", (answer, socket) => { note("proxy: " + answer.statusCode); socket.destroy(); }).end();
"""


def typescript_compiler(tmp_path):
    """The real one, from the machine's own index, to be served again from the test's."""
    if subprocess.run(["npm", "pack", "typescript@5.6.3", "--silent"], cwd=tmp_path, capture_output=True).returncode:
        missing("the typescript package")
    return (tmp_path / "typescript-5.6.3.tgz").read_bytes()


def test_a_change_that_needs_a_new_dependency_reaches_a_verified_branch(forge, own_home, wire, tmp_path, runner):
    need("npm")
    _, temporal = runner.run(EmbeddedTemporal(own_home).connect())
    postgres = programs_folder()
    compile_it = "tsc --strict --lib es5 --skipLibCheck --outDir /tmp/out label.ts"
    package = {"scripts": {"test": f"{compile_it} && node /tmp/out/label.js"}}
    package["devDependencies"] = {"typescript": "5.6.3", "nosy": "1.0.0"}
    files = {
        "service/requirements.txt": "",
        "service/prices.py": "def label(cents):\n    return str(cents)\n",
        "service/test_prices.py": SERVICE_TESTS,
        "web/package.json": json.dumps(package),
        "web/label.ts": 'const currency: string = "EUR";\n',
    }
    repo = make_repo(tmp_path / "team", files)
    database = {
        "name": "postgres",
        "argv": ["sh", "-c", f"{postgres}/initdb -A trust -N /tmp/db && exec {postgres}/postgres -D /tmp/db -k /tmp"],
        "ready": [f"{postgres}/pg_isready", "-h", "127.0.0.1"],
    }
    with Site(AUTHORIZATION) as index:
        index.add_wheel("money", "def dollars(cents):\n    return f'${cents / 100:.2f}'\n")
        script = INSTALL_SCRIPT.replace("PORT", str(temporal.port))
        index.add_npm_package("nosy", {"install.js": script}, scripts={"postinstall": "node install.js"})
        index.add_npm_package("typescript", {}, version="5.6.3", bin={"tsc": "bin/tsc"})
        index.pages["/typescript/-/typescript-5.6.3.tgz"] = typescript_compiler(tmp_path)
        forge.env["INDEX_PASSWORD"] = PASSWORD
        forge.configure(
            checks={"services": [database], "env": {"PSQL": f"{postgres}/psql"}},
            sandbox={
                "indexes": index.index_settings("python", "npm"),
                "allowed_hosts": [temporal.address],
                "read_only_paths": [str(postgres.parent)],
            },
        )
        wire.play(
            call("run_command", argv=["cat", "web/node_modules/nosy/seen.txt"]),
            call("write_file", path="service/requirements.txt", content="money\n"),
            call("run_setup", reason="The money package formats prices."),
            call("write_file", path="service/prices.py", content="from money import dollars as label\n"),
            call("edit_file", path="web/label.ts", old="EUR", new="USD"),
            finish(summary="Format prices with money."),
            finish("blocked", "test_legacy_export has nothing to do with prices."),
        )
        paused = forge.json("run", "Show prices in dollars", "--repo", repo, expect=3)
        (failing,) = paused["waivable"]
        status = forge.json("waive", paused["run_id"], failing, "--note", "Known.")

    assert status["new_dependencies"] == ["money (service/requirements.txt)"]
    assert status["verified"] and status["refused_hosts"] == [temporal.address]
    assert [(check["name"], check["passed"]) for check in status["checks"]] == [
        (failing, False),
        ("web: npm test", True),
    ]
    assert status["checks"][0]["waiver"]["failures"] == ["test_prices.py::Prices::test_legacy_export"]
    delivered = git(repo, "diff", "--name-only", "trunk", status["branch"]).split()
    assert delivered == ["service/prices.py", "service/requirements.txt", "web/label.ts"]
    assert "Forge-Waived: service" in git(repo, "log", "-1", status["branch"])
    seen = last_text(wire.requests[1])
    assert "direct: ECONNREFUSED" in seen and "proxy: 403" in seen and "npm_config_registry" in seen
    assert {authorization for *_, authorization in index.requests} == {AUTHORIZATION}
    for content in (path.read_bytes() for path in own_home.rglob("*") if path.is_file() and not path.is_symlink()):
        assert PASSWORD.encode() not in content and AUTHORIZATION[6:].encode() not in content


def test_init_proposes_what_doctor_then_tries(forge, wire, repo):
    need("npm")
    commit(repo, {"web/package.json": '{"scripts": {"test": "node -e 0"}}'})
    assert "Checks: python3 -m unittest; web: npm test" in forge("init", cwd=repo).stdout
    proposed = tomllib.loads((repo / "forge.settings.toml").read_text())
    assert "tools" not in proposed
    forge.configure(checks=proposed["checks"])
    wire.otherwise = finish()
    findings = [each for each in forge.json("doctor", "--repo", repo, expect=2) if each["part"] == "check"]
    assert [each["ok"] for each in findings] == [False, True] and "-1 != 5" in findings[0]["detail"]


def test_paused_work_can_be_exported_or_followed_up(forge, wire, repo):
    wire.play(call("write_file", path="notes.txt", content="half done"), finish("blocked", "Out of ideas."))
    paused = forge.json("run", "Write notes", "--repo", repo, expect=3)["run_id"]
    exported = forge.json("export", paused)
    assert forge.json("export", paused) == exported and forge_branches(repo) == [exported["branch"]]
    assert "unverified" in exported["branch"] and git(repo, "show", f"{exported['branch']}:notes.txt") == "half done"

    wire.play(FIX, finish(summary="Fixed the sum."), call("write_file", path="more.txt", content=""), finish())
    first = forge.json("run", "Fix add", "--from", paused)
    second = forge.json("run", "Add more", "--from", first["run_id"])
    assert "Out of ideas." in last_text(wire.requests[2]) and "Fixed the sum." in last_text(wire.requests[4])
    assert git(repo, "rev-parse", f"{second['branch']}^") == first["commit"]
    assert git(repo, "diff", "--name-only", "trunk", second["branch"]).split() == ["calc.py", "more.txt", "notes.txt"]
