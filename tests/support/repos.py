import os
import subprocess

from tests.support.wire import call

CALCULATOR = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": (
        "import unittest\n\nfrom calc import add\n\n\n"
        "class AddTest(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
    ),
}
FIXED = "def add(a, b):\n    return a + b\n"
FIX = call("write_file", path="calc.py", content=FIXED)
GREP_CHECK = ["grep", "-q", "+", "calc.py"]  # as the calculator's test does, it fails before FIX and passes after it
QUICK_CHECKS = {"commands": [GREP_CHECK], "toolchain": {}}

_CONFIG = ("-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "maintenance.auto=false")
_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(repo, *arguments, binary=False):
    argv = ["git", "-C", repo, *_CONFIG, *arguments]
    output = subprocess.run(argv, env=_ENV, check=True, capture_output=True).stdout
    return output if binary else output.decode().strip()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repo, files=None):
    write_files(repo, files or {})
    git(repo, "add", "--all", "--force")
    git(repo, "commit", "--quiet", "--allow-empty", "--message", "Test commit")


def make_repo(path, files=CALCULATOR, *init_options):
    path.mkdir(parents=True)
    git(path, "init", "--quiet", "--initial-branch=trunk", *init_options)
    commit(path, files)
    return path


def forge_branches(repo):
    return git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/forge/").split()
