import argparse
import json
import sys
from pathlib import Path

from tests.chaos import chaos, is_sound

TAKEOVER_SECONDS = 20

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/chaos")
    parser.add_argument("--tickets", type=int, default=50)
    parser.add_argument(
        "--faults", type=int, default=100, help="to processes; one write's reply in five is lost besides"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="an empty folder, in which the homes and logs are left")
    options = parser.parse_args()
    report = chaos(
        options.tickets,
        options.faults,
        options.seed,
        300 + 60 * options.tickets,
        folder=options.keep and options.keep.resolve(),
    )
    print(json.dumps(report, indent=2))
    sys.exit(not is_sound(report, options.tickets) or max(report["takeover seconds"], default=0) > TAKEOVER_SECONDS)
