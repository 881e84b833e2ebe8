"""Applies `.gitattributes`. A snapshot holds what `git add` would store, and a tree what `git checkout` would write."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from adapters.git.command import nul_terminated, object_format
from adapters.git.mirror import TreeEntry
from adapters.git.objects import read_blobs
from adapters.workspace.checkout import Checkout
from adapters.workspace.tree import Tree
from contracts.ports.workspace import File

MAX_ATTRIBUTES_BYTES = 1_000_000

# Git's conversions (line endings, `ident`, encodings) leave any other content as it is when they store it.
_CONVERTIBLE = re.compile(rb"[\r\0\x80-\xff]|\$Id")


class Attributes:
    def __init__(self, checkout: Checkout, base: Mapping[str, TreeEntry]) -> None:
        self._checkout = checkout
        self._base = base
        self._files = set(filter(_is_attributes_file, base))
        self._filters: dict[str, str] = {}

    def notice(self, paths: Sequence[str]) -> None:
        """Learns of attributes files among the paths of a change."""
        self._files.update(filter(_is_attributes_file, paths))

    async def filters(self, paths: Sequence[str]) -> dict[str, str]:
        """The `filter` attribute of each path, in the base commit."""
        unknown = [path for path in paths if path not in self._filters]
        if self._files and unknown:
            arguments = ("check-attr", "--cached", "-z", "--stdin", "filter")
            answers = await self._checkout.git.records(*arguments, stdin=nul_terminated(unknown))
            self._filters |= zip(answers[::3], answers[2::3], strict=True)
        return {path: self._filters[path] for path in paths if path in self._filters}

    async def as_stored(self, files: Mapping[str, File]) -> dict[str, File]:
        """Git converts copies of the files, since the tree may change while it reads."""
        convertible = {
            path: file for path, file in files.items() if file.mode != "120000" and _CONVERTIBLE.search(file.content)
        }
        if not (self._files and convertible):
            return dict(files)
        with tempfile.TemporaryDirectory(dir=self._checkout.git_folder.parent) as scratch:
            return {**files, **await self._add(convertible, Path(scratch))}

    async def as_checked_out(self, path: str, file: File) -> File:
        if not self._files or file.mode == "120000":
            return file
        git = self._checkout.git
        object_id = await git.line("hash-object", "-w", "--no-filters", "--stdin", stdin=file.content)
        return File(file.mode, await git("cat-file", "--filters", f"--path={path}", object_id))

    async def _add(self, files: Mapping[str, File], scratch: Path) -> dict[str, File]:
        copies = Tree(scratch / "tree")
        copies.root.mkdir()
        for path in self._files:
            if rules := self._checkout.tree.read(path, MAX_ATTRIBUTES_BYTES):
                copies.put(path, rules)
        for path, file in files.items():
            copies.put(path, file)
        env = {"GIT_WORK_TREE": str(copies.root), "GIT_INDEX_FILE": str(scratch / "index")}
        git = replace(self._checkout.git, folder=copies.root).with_env(**env)

        # `text=auto` leaves a file alone if it was committed with CRLF, and git looks for that in the index.
        committed = [f"{' '.join(self._base[path])}\t{path}" for path in files if path in self._base]
        await git("update-index", "-z", "--index-info", stdin=nul_terminated(committed))
        added = await git.attempt("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_terminated(files))
        if added.code != 0:  # a file is not in the encoding that its attributes name
            return {}
        converted = {}
        for record in await git.records("ls-files", "--stage", "-z"):
            fields, path = record.split("\t", 1)
            object_id = fields.split()[1]
            if object_id != files[path].object_id(object_format(object_id)):
                converted[path] = object_id
        contents = await read_blobs(git, converted.values())
        return {path: File(files[path].mode, contents[object_id]) for path, object_id in converted.items()}


def _is_attributes_file(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"
