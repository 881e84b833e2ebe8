"""Deals faults from a seed, and owns the tasks that they strike."""

import asyncio
import random
from collections import Counter


class Faults:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dealt = Counter()
        self.enabled = True
        self._severity = self.random.uniform(0.3, 1.5)
        self._tasks = []

    def deal(self, name, chance):
        """Whether that fault happens now."""
        happens = self.enabled and self.random.random() < chance * self._severity
        self.dealt[name] += happens
        return happens

    def spawn(self, work):
        task = asyncio.ensure_future(work)
        self._tasks.append(task)
        return task

    def later(self, seconds, change):
        async def wait():
            await asyncio.sleep(seconds)
            return change()

        return self.spawn(wait())

    def freeze(self, task):
        """The task does nothing more and renews no lease, while what it sent is still on its way."""
        asyncio.get_running_loop().call_soon(task.cancel)

    async def run_or_crash(self, work):
        """Runs the work to its end, or until its worker crashes. Returns its task, which a crash has cancelled."""
        task = asyncio.ensure_future(work)
        if self.deal("crash", 0.05):
            asyncio.get_running_loop().call_later(self.random.random(), task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        return task

    def raise_first_error(self):
        """Raises what a task has failed with, if one has."""
        for task in self._tasks:
            if task.done() and not task.cancelled():
                task.result()

    async def stop_tasks(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
