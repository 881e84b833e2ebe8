"""Contenders alternate every few turns, so that a drift in the machine's speed affects each alike."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from threading import Barrier

STINT = 10  # turns


def alternating(turns, *contenders):
    """Calls each contender with the `on_turn` for its endpoint, and returns what they return.

    One works at a time. The others' endpoints hold their replies meanwhile, which is not timed.
    """
    end_of_stint = Barrier(len(contenders))

    def wait_for_others(place, number):
        if not 1 <= number <= turns + 1:  # before or after the turns that count
            stints = 0
        elif number == 1:
            stints = place + 1  # everyone's start-up counts as one
        elif number == turns + 1:
            stints = len(contenders) - place
        else:
            stints = len(contenders) if number % STINT == 1 else 0
        for _ in range(stints):
            end_of_stint.wait()

    with ThreadPoolExecutor(len(contenders)) as threads:
        running = [threads.submit(play, partial(wait_for_others, place)) for place, play in enumerate(contenders)]
        try:
            for each in as_completed(running):
                each.result()  # raises the first failure
        finally:
            end_of_stint.abort()  # or the others would wait for ever
        return [each.result() for each in running]
