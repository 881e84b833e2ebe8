"""The task queues that go with a workflow's own."""


def station_queue(task_queue: str) -> str:
    """Sandbox work has its own queue, so that long builds starve no gate or effect, and a worker can opt out of it."""
    return f"{task_queue}-stations"


def effect_queue(task_queue: str) -> str:
    return f"{task_queue}-effects"


def admission_queue(task_queue: str) -> str:
    """Only `forge worker` admits runs. A command that is briefly a worker on the same queue does not."""
    return f"{task_queue}-door"
