"""Content-addressed bytes: artifacts, logs and the files of snapshots. Temporal carries only their digests."""

from datetime import UTC, datetime

import sqlalchemy as sa

from adapters.store.database import Tables, transaction
from adapters.store.schema import blobs
from contracts.errors import InfrastructureError
from contracts.values import digest_of


class SqlBlobs(Tables):
    @transaction
    def put(self, connection: sa.Connection, content: bytes) -> str:
        digest = digest_of(content)
        row = {"digest": digest, "content": content, "created_at": datetime.now(UTC)}
        connection.execute(self.upsert(blobs, row, "created_at"))  # young again, so that no clean-up under way takes it
        return digest

    @transaction
    def get(self, connection: sa.Connection, digest: str) -> bytes:
        content: bytes | None = connection.scalar(sa.select(blobs.c.content).where(blobs.c.digest == digest))
        if content is None or digest_of(content) != digest:
            raise InfrastructureError(
                f"Blob {digest} is missing from the store or damaged. "
                "Unless its run ended over memory.keep_days ago, restore the store."
            )
        return content
