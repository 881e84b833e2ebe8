"""Each test of the store runs on SQLite and on PostgreSQL."""

import uuid

import pytest
import sqlalchemy as sa

from adapters.store import SqlStore
from tests.support.bench import IMPLEMENT_ONLY
from tests.support.postgres import postgres_server
from tests.support.runs import define, first_event


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/forge.db"
    address, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(f"{address}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{address}/{name}"


@pytest.fixture
def store(url):
    store = SqlStore(url)
    yield store
    store.database.engine.dispose()


@pytest.fixture
def run_id(store, runner):
    event = first_event(define(IMPLEMENT_ONLY))
    runner.run(store.runs.append(event.body.spec.run_id, [event], "running"))
    return event.body.spec.run_id
