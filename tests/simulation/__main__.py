import argparse
import gc
import multiprocessing
import sys
from collections import Counter

from tests.simulation import DEFENCES, history


def _play(given):
    try:
        return given[0], *history(*given)[:2]
    except Exception as error:
        return given[0], {"crashed": repr(error)}, Counter()


def main():
    parser = argparse.ArgumentParser(prog="scripts/simulate")
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--without", choices=DEFENCES, help="switch this off, to see the checkers fail")
    parser.add_argument("--sqlite", action="store_true", help="on the real store, which is several times slower")
    gc.set_threshold(50_000)
    options = parser.parse_args()
    dealt, failed = Counter(), 0
    with multiprocessing.Pool() as pool:
        seeds = (
            (seed, options.without, options.sqlite or bool(options.without))
            for seed in range(options.first, options.first + options.seeds)
        )
        for number, (seed, broken, faults) in enumerate(pool.imap(_play, seeds, 5), start=1):
            dealt, failed = dealt + faults, failed + bool(broken)
            if broken or number % 500 == 0:
                print(f"seed {seed}: {broken}" if broken else f"{number:,} so far, {failed} failed", flush=True)
    print(f"{options.seeds:,} histories, {failed} failed. Faults: {dict(dealt.most_common())}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
