"""The variables and system files that every sandbox gives a command."""

import os
from collections.abc import Sequence
from pathlib import Path

from adapters.egress.route import BUNDLE
from adapters.home import subfolder
from contracts.ports.sandbox import HOME, CellSpec, Mount

TMP_BYTES = 4 << 30
BUNDLE_NAME = "ca.pem"  # in a cell's folder; the proxy fills it
USER_ID = 1000  # not root, which PostgreSQL and others refuse to run as

_ETC = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nforge:x:{USER_ID}:{USER_ID}::{HOME}:/bin/sh\n",
    "group": f"root:x:0:\nforge:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "hostname": "sandbox\n",
    "machine-id": f"{'f0' * 16}\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
}


def environment_of(path: Sequence[str], home: str = HOME) -> dict[str, str]:
    return {
        "HOME": home,
        "USER": "forge",
        "LOGNAME": "forge",
        "SHELL": "/bin/sh",
        "CARGO_HOME": f"{home}/.cargo",
        "GOPATH": f"{home}/go",
        "GEM_HOME": f"{home}/.gem",
        "npm_config_prefix": f"{home}/.local",
        "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",  # or, in CI, no dependency could be added
        "PATH": ":".join(path),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "CI": "true",
        "PAGER": "cat",
        "GIT_EDITOR": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "npm_config_update_notifier": "false",
        # Bytecode is judged fresh by size and whole seconds, so it can outlive a quick edit.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def mounts_of(spec: CellSpec, home: Path) -> list[Mount]:
    """The cell's own mounts and those that every cell has. It makes what they need on the host."""
    bundle = Mount(spec.folder / BUNDLE_NAME, BUNDLE)
    bundle.source.touch()
    spec.output.source.mkdir(exist_ok=True)
    for overlay in filter(None, (mount.overlay for mount in spec.mounts)):
        subfolder(overlay, "upper")
        subfolder(overlay, "work")
    return [*_etc_mounts(home), bundle, spec.output, *spec.mounts]


def _etc_mounts(home: Path) -> list[Mount]:
    folder = subfolder(home, "sandbox")
    for name, text in _ETC.items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            partial = folder / f"{name}.{os.getpid()}"
            partial.write_text(text)
            partial.replace(folder / name)
    return [Mount(folder / name, f"/etc/{name}") for name in _ETC]
