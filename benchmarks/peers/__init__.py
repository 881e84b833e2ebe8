"""The peers, each run as its own documentation says, in an environment apart from Forge's."""

import os
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

from adapters.home import cache_folder
from tests.support.common import ROOT

_QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_SILENT_STARTUP": "1", "OPENAI_API_KEY": "none"}


@cache
def _python():
    folder = cache_folder("benchmarks") / "peers"
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["peers"]
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "-qq", *wanted], check=True)
    return folder / "bin/python"


def run(name, cwd, *arguments):
    """The last line that it printed."""
    argv = [_python(), "-P", Path(__file__).with_name(f"{name}.py"), *map(str, arguments)]
    env = {**os.environ, **_QUIET, "MSWEA_GLOBAL_CONFIG_DIR": str(cwd)}
    return subprocess.run(argv, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
