import pytest

from contracts.errors import MigrationBlocked, StoreUnavailable
from forge.server import stand_by

OLDER = MigrationBlocked("An older Forge uses it.")
DOWN = StoreUnavailable("It is down.")


class Store:
    """Raises each of the errors in turn, and is then migrated."""

    def __init__(self, errors):
        self.errors = list(errors)
        self.is_migrated = False

    async def in_thread(self, work):
        return work()

    def ensure_migrated(self):
        if self.errors:
            raise self.errors.pop(0)
        self.is_migrated = True


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(stand_by, "LOOK_SECONDS", 0)
    monkeypatch.setattr(stand_by, "AFTER_AN_OUTAGE_SECONDS", 0)


def test_an_outage_does_not_end_the_stand_by_and_each_new_reason_is_said_once(runner, capsys):
    store = Store([OLDER, OLDER, DOWN, OLDER])
    runner.run(stand_by.stand_by(store))
    assert store.is_migrated
    assert capsys.readouterr().out.splitlines() == [f"This worker stands by. {each}" for each in (OLDER, DOWN, OLDER)]


def test_a_worker_starts_while_the_store_is_down(runner):
    store = Store([DOWN])
    runner.run(stand_by.stand_by(store))
    assert not store.is_migrated
