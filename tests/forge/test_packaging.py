"""Forge as installed, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig

from tests.support.common import ROOT
from tests.support.repos import FIX, commit, git, make_repo
from tests.support.wire import finish

INVALID_EVENT = """
from datetime import UTC, datetime
from contracts.events import Event, StepStarted
Event(number=0, at=datetime.now(UTC), body=StepStarted(step="a"))
"""


def run(*argv):
    subprocess.run(argv, check=True, capture_output=True)


def copy_checkout(folder):
    make_repo(folder, {})
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit(folder)
    return folder


def install(requirement, venv):
    """Returns the new environment's site-packages."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # The locked libraries are lent by path, which does not bring the checkout's own .pth file along.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ("--no-build-isolation", "--no-index", "--no-compile")
    run(venv / "bin/python", "-I", "-m", "pip", "install", *options, requirement)
    return packages


def files_in(packages):
    """Without the two in which pip records where the install came from and went."""
    files = [path for path in packages.rglob("*") if path.is_file() and path.name not in ("RECORD", "direct_url.json")]
    return {path.relative_to(packages): path.read_bytes() for path in files}


def test_an_installed_forge_works_inside_a_repository_with_the_same_package_names(forge, wire, repo, tmp_path):
    sources, venv = copy_checkout(tmp_path / "sources"), tmp_path / "venv"
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", sources)
    (wheel,) = sources.glob("dist/forge_workflow-*.whl")
    packages = install(wheel, venv)
    assert files_in(install(f"git+file://{sources}", tmp_path / "from git")) == files_in(packages)
    shutil.rmtree(sources)

    commit(
        repo,
        {
            f"{name}/__init__.py": "import os\nassert os.path.isdir('/workspace')"
            for name in ("catalog", "agent", "workflows", "contracts")
        },
    )
    commit(repo, {"worker.py": "raise SystemExit('the repository ran on the host')"})
    forge.command = (str(venv / "bin/forge"),)
    wire.play(FIX, finish())
    assert forge.json("run", "Fix add", cwd=repo, PYTHONPATH=".")["verified"]
    forge("init", cwd=repo)
    optimised = subprocess.run([venv / "bin/python", "-I", "-O", "-c", INVALID_EVENT], capture_output=True, text=True)
    assert str(packages) in optimised.stderr and "InvariantViolation: event numbers start at 1" in optimised.stderr
