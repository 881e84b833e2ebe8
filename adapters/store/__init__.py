"""The store, on SQLite or PostgreSQL through SQLAlchemy Core."""

from sqlalchemy import URL

from adapters.store.blobs import SqlBlobs
from adapters.store.brakes import SqlBrakes
from adapters.store.database import Database
from adapters.store.effects import SqlEffects
from adapters.store.fleet.held_work import SqlHeldWork
from adapters.store.inbox import SqlInbox
from adapters.store.journals import SqlJournals
from adapters.store.ledger import SqlLedger
from adapters.store.maintenance.retention import SqlRetention
from adapters.store.maintenance.upkeep import SqlUpkeep
from adapters.store.operators import SqlOperators, SqlSignIns
from adapters.store.recipes import SqlRecipes
from adapters.store.reporting.attention import SqlAttention
from adapters.store.reporting.audit import SqlAudit
from adapters.store.reporting.metrics import SqlMetrics
from adapters.store.reporting.usage import SqlUsage
from adapters.store.revisions import SqlRevisions
from adapters.store.runs import SqlRuns


class SqlStore:
    """Connects, and migrates, on first use."""

    def __init__(self, url: URL | str) -> None:
        self.database = Database(url)
        self.runs = SqlRuns(self.database)
        self.blobs = SqlBlobs(self.database)
        self.journals = SqlJournals(self.database)
        self.revisions = SqlRevisions(self.database)
        self.recipes = SqlRecipes(self.database)
        self.effects = SqlEffects(self.database)
        self.ledger = SqlLedger(self.database)
        self.inbox = SqlInbox(self.database)
        self.held_work = SqlHeldWork(self.database)
        self.brakes = SqlBrakes(self.database)
        self.upkeep = SqlUpkeep(self.database)
        self.retention = SqlRetention(self.database)
        self.usage = SqlUsage(self.database)
        self.metrics = SqlMetrics(self.database)
        self.attention = SqlAttention(self.database)
        self.audit = SqlAudit(self.database)
        self.operators = SqlOperators(self.database)
        self.sign_ins = SqlSignIns(self.database)
