import argparse
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import commands, prompts, takeover, turns, webhooks, workflows, workspaces, year
from benchmarks.repositories import repositories
from benchmarks.rig import Rig

MEASURES = {
    each.__name__: each
    for each in (
        turns.reading,
        commands.commands,
        commands.podman,
        turns.late_turns,
        turns.long_run,
        workflows.steps,
        workspaces.editing,
        workspaces.dependencies,
        turns.starting,
        prompts.first_request,
        workflows.parked,
        webhooks.webhooks,
        year.year,
        takeover.takeover,
    )
}


def chosen_measures():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", usage="%(prog)s [NAME...] | repositories FOLDER")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(MEASURES)}")
    names = parser.parse_args().names or list(MEASURES)
    if names[0] == "repositories":
        if len(names) != 2 or not Path(names[1]).is_dir():
            parser.error("repositories takes one folder, which holds git checkouts")
        return [partial(repositories, folder=Path(names[1]).resolve())]
    if unknown := set(names) - MEASURES.keys():
        parser.error(f"there is no measure {', '.join(sorted(unknown))}; choose from {', '.join(MEASURES)}")
    return [MEASURES[name] for name in names]


if __name__ == "__main__":
    measures = chosen_measures()
    print("| Measure | Measured | At most | Holds |\n| --- | --- | --- | --- |")
    missed = []
    for measure in measures:
        with tempfile.TemporaryDirectory(prefix="forge-benchmark-") as folder, closing(Rig(Path(folder))) as rig:
            for row in measure(rig):
                print(row, flush=True)
                if row.holds is False:
                    missed.append(row.measure)
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
