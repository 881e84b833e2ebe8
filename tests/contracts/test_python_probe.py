import os
import subprocess

import pytest

from contracts.verification.toolchain import KNOWN_PACKAGES


@pytest.mark.parametrize(("hidden", "is_usable"), [("turtle", True), ("ensurepip", False)])
def test_a_python_counts_only_if_it_can_make_an_environment(tmp_path, hidden, is_usable):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules[{hidden!r}] = None\n")
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path), "PYTHONOPTIMIZE": "1"}
    probed = subprocess.run(["sh", "-c", KNOWN_PACKAGES["python"].probe], env=env, capture_output=True, text=True)
    assert (probed.returncode == 0, probed.stdout.startswith("3.")) == (is_usable, is_usable)
