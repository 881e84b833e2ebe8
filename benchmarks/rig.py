"""What the measures share: a home with Temporal up, the real `forge` command, and a row of the table."""

import asyncio
from types import SimpleNamespace
from typing import NamedTuple

from adapters.programs.temporal import EmbeddedTemporal
from tests.support.cli import COMMAND, Forge


class Row(NamedTuple):
    measure: str
    measured: str
    target: str = ""
    holds: bool | None = None

    def __str__(self):
        return (
            f"| {self.measure} | {self.measured} | {self.target} | "
            f"{ {True: 'yes', False: '**no**', None: ''}[self.holds] } |"
        )


def ratio(measure, ours, theirs, at_most, of, unit="ms"):
    measured = f"{ours:.1f} {unit} against {theirs:.1f} {unit}: {ours / theirs:.2f} ×"
    return Row(measure, measured, f"{at_most} × {of}", ours <= at_most * theirs)


class Rig:
    def __init__(self, folder):
        self.folder, self.homes, self.runner = folder, [], asyncio.Runner()
        self.wait = self.runner.run

    def forge(self, home="home", url="http://127.0.0.1:9", **settings):
        self.homes += [self.folder / home] * (self.folder / home not in self.homes)
        forge = Forge(self.folder / home, self.folder, SimpleNamespace(url=url), COMMAND)
        forge.configure(limits={"max_agent_turns": 5000}, checks={"commands": [["true"]]})
        forge.configure(**settings)
        return forge

    def temporal(self, home="home"):
        self.forge(home)
        return self.wait(EmbeddedTemporal(self.folder / home).connect())

    def close(self):
        for home in self.homes:
            self.wait(EmbeddedTemporal(home).stop())
        self.runner.close()
