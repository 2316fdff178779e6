"""Holds each tool schema once, however many open requests offer it. A fleet of agents all offer the same tools."""

from proxy.transport.budget import Budget, RequestHold

MIN_SHARED_BYTES = 2048  # less than this is little beside the rest of an exchange, and not worth the work


class SharedSchemas:
    def __init__(self, budget: Budget) -> None:
        self._hold = RequestHold(budget)
        self._held: dict[bytes, bytes] = {}  # to find the one copy of an equal schema
        self._users: dict[bytes, int] = {}

    def take(self, schemas: dict[str, bytes]) -> dict[str, bytes]:
        """Puts the shared copies into `schemas`, and returns what to `release`.

        Raises `TransportError` if there is no room for those that are new.
        """
        if sum(map(len, schemas.values())) < MIN_SHARED_BYTES:
            return {}
        if new := sum(map(len, set(schemas.values()).difference(self._held))):
            self._hold.grow(new)
        for name, schema in schemas.items():
            schemas[name] = schema = self._held.setdefault(schema, schema)
            self._users[schema] = self._users.get(schema, 0) + 1
        return schemas

    def release(self, schemas: dict[str, bytes]) -> None:
        freed = 0
        for schema in schemas.values():
            self._users[schema] -= 1
            if not self._users[schema]:
                del self._users[schema], self._held[schema]
                freed += len(schema)
        if freed:
            self._hold.grow(-freed)
