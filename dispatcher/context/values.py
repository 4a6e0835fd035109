"""`ctx.store` and `ctx.schedule_store`: small JSON values that are kept between runs."""

from datetime import datetime
from typing import Any, TypeVar, overload

from pydantic import BaseModel

from dispatcher.context.attempt import Attempt
from dispatcher.errors import LeaseLost
from dispatcher.model.durations import Duration, positive_millis
from dispatcher.model.names import check_name
from dispatcher.model.payloads import check_size, dump_value, load_value
from dispatcher.store.background import blocking
from dispatcher.store.core import Blobs

Model = TypeVar("Model", bound=BaseModel)


class Cursor(BaseModel):
    """Where a polling task has got to with one outside resource."""

    resource_id: str
    last_checked_at: datetime | None = None
    last_known_sha: str | None = None
    last_action_taken: str | None = None
    last_action_at: datetime | None = None


class TaskStore:
    """Writes take effect at once, and stay if the run fails afterwards. They raise `LeaseLost`
    once the attempt is cancelled, timed out or reclaimed. The methods without an `a` block."""

    def __init__(self, attempt: Attempt, schedule: str | None = None) -> None:
        self._attempt = attempt
        self._owner = {"schedule": schedule} if schedule else {"task": attempt.task.name}
        self._store = attempt.runtime.store

    @overload
    def get(self, key: str, default: Any = None) -> Any: ...
    @overload
    def get(self, key: str, default: None = None, *, model: type[Model]) -> Model | None: ...
    @overload
    def get(self, key: str, default: Model, *, model: type[Model]) -> Model: ...
    def get(self, key: str, default: Any = None, *, model: type[Any] | None = None) -> Any:
        """The value as plain JSON, or as an instance of `model`; `default` if there is none."""
        return blocking.run(self._get(key, default, model))

    def set(self, key: str, value: object, *, ttl: Duration | None = None) -> None:
        blocking.run(self.aset(key, value, ttl=ttl))

    def delete(self, key: str) -> bool:
        """Returns whether there was a value."""
        return blocking.run(self.adelete(key))

    def compare_and_set(
        self, key: str, expected: object, value: object, *, ttl: Duration | None = None
    ) -> bool:
        """Set the value only if it equals `expected`, where None means that there is none."""
        return blocking.run(self.acompare_and_set(key, expected, value, ttl=ttl))

    @overload
    async def aget(self, key: str, default: Any = None) -> Any: ...
    @overload
    async def aget(self, key: str, default: None = None, *, model: type[Model]) -> Model | None: ...
    @overload
    async def aget(self, key: str, default: Model, *, model: type[Model]) -> Model: ...
    async def aget(self, key: str, default: Any = None, *, model: type[Any] | None = None) -> Any:
        return await self._get(key, default, model)

    async def aset(self, key: str, value: object, *, ttl: Duration | None = None) -> None:
        await self._write(key, self._dump(key, value), ttl)

    async def adelete(self, key: str) -> bool:
        return await self._write(key, None, None)

    async def acompare_and_set(
        self, key: str, expected: object, value: object, *, ttl: Duration | None = None
    ) -> bool:
        # Equal values can differ as text, so compare them here and let Redis check the text.
        payload, wanted = self._dump(key, value), load_value(self._dump(key, expected))
        while True:
            seen = await self._read(key)
            if load_value(seen or b"null") != wanted:
                return False
            if await self._write(key, payload, ttl, compare=True, expected=seen):
                return True

    async def _get(self, key: str, default: Any, model: type[BaseModel] | None) -> Any:
        if (stored := await self._read(key)) is None:
            return default
        return model.model_validate_json(stored) if model else load_value(stored)

    async def _read(self, key: str) -> bytes | None:
        stored: bytes | None = (await self._store.call("value", self._address(key))).attached[0]
        return stored

    async def _write(
        self,
        key: str,
        payload: bytes | None,
        ttl: Duration | None,
        *,
        compare: bool = False,
        expected: bytes | None = None,
    ) -> bool:
        attempt, blobs = self._attempt, Blobs()
        request = self._address(key) | {
            "token": attempt.claim.token,
            "value": payload and blobs.add(payload),
            "ttl": None if ttl is None else positive_millis(ttl, name="ttl"),
            "compare": compare,
            "expected": expected and blobs.add(expected),
        }
        if attempt.stop is None:
            answer = (await self._store.call("value", request, blobs, once=True)).answer
            if not answer.get("fenced"):
                return bool(answer["done"])
        raise LeaseLost(
            f"Attempt {attempt.number} of run {attempt.id} no longer holds its dispatch key, "
            f"so {key!r} was not written."
        )

    def _address(self, key: str) -> dict[str, Any]:
        return {**self._owner, "id": self._attempt.id, "name": check_name(key, kind="store key")}

    def _dump(self, key: str, value: object) -> bytes:
        try:
            payload = dump_value(value)
        except ValueError as error:
            raise ValueError(f"The value for {key!r} cannot be stored: {error}") from None
        limit = self._store.settings.max_value_bytes
        return check_size(payload, limit, f"The value for {key!r}", "max_value_bytes")
