"""The source of the released commit, from git history."""

import subprocess

from tests.support.common import ROOT

RELEASE = "90a1246"


def unpack_release(folder):
    """Returns False if this clone lacks the commit."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        return False
    folder.mkdir()
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return True
