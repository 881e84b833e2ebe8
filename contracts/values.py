"""The base of every value: frozen, closed to unknown fields, and checked whenever one is made."""

import hashlib
import json
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints

from contracts.errors import InvariantViolation

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, serialize_by_alias=True)

    def but(self, **changes: Any) -> Self:
        """A changed copy. Unlike pydantic's `model_copy`, it checks the invariants again."""
        return self.model_validate({**self.__dict__, **changes}, by_name=True)

    def plain(self) -> JsonValue:
        """As JSON values. Text that is not valid Unicode passes, so that it can still be cleaned."""
        plain: JsonValue = json.loads(json.dumps(self.model_dump()))
        return plain

    def canonical(self) -> str:
        """Defaults are left out, so a field added by a later release changes no digest."""
        return canonical_json(self.model_dump(mode="json", by_alias=True, exclude_defaults=True))


def require(condition: object, invariant: str) -> None:
    """An assertion that `python -O` cannot switch off."""
    if not condition:
        raise InvariantViolation(invariant)


def canonical_json(value: JsonValue) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest_of(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
