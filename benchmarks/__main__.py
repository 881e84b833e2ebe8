import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import commands, prompts, turns, webhooks, workflows, workspaces
from benchmarks.rig import Rig

MEASURES = {
    each.__name__: each
    for each in (
        turns.reading,
        commands.commands,
        commands.podman,
        turns.long_run,
        workflows.steps,
        workspaces.editing,
        workspaces.dependencies,
        turns.starting,
        prompts.first_request,
        workflows.parked,
        webhooks.webhooks,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/benchmark")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MEASURES)}")
    names = parser.parse_args().names or list(MEASURES)
    if unknown := set(names) - MEASURES.keys():
        parser.error(f"there is no measure {', '.join(sorted(unknown))}; choose from {', '.join(MEASURES)}")
    print("| Measure | Measured | At most | Holds |\n| --- | --- | --- | --- |")
    missed = []
    for name in names:
        with tempfile.TemporaryDirectory(prefix="forge-benchmark-") as folder, closing(Rig(Path(folder))) as rig:
            for row in MEASURES[name](rig):
                print(row, flush=True)
                if row.holds is False:
                    missed.append(row.measure)
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
