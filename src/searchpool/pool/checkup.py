"""Testing keys on request, for `keys test` and the admin API alike."""

import asyncio

from searchpool.config.snapshot import BrokenKey, Key
from searchpool.errors import CredentialMissingError, UnavailableError
from searchpool.model import Attempt, AttemptCode
from searchpool.pool.engine import Engine

_TESTS_AT_ONCE = 8


async def try_keys(engine: Engine, key_id: str | None) -> list[Attempt]:
    """One small search with this key, or with each. A key that cannot be tried says why."""
    if key_id is not None:
        return [await engine.test_key(key_id)]
    groups = engine.plan().groups
    if not groups:
        raise CredentialMissingError("No key is in use. To add one, run: searchpool keys add")
    slots = asyncio.Semaphore(_TESTS_AT_ONCE)

    async def tried(key: Key) -> Attempt:
        try:
            async with slots:
                return await engine.test_key(key.id)
        except UnavailableError as error:
            return _untried(key, AttemptCode.CANCELLED, f"Not tried: {error.message}")

    usable = [member.key for group in groups for member in group.members.values()]
    broken = [_untried(key, key.code, key.message) for group in groups for key in group.broken_keys]
    return [*await asyncio.gather(*map(tried, usable)), *broken]


def _untried(key: Key | BrokenKey, code: AttemptCode, message: str) -> Attempt:
    return Attempt(provider=key.provider, key_id=key.id, code=code, ms=0, message=message)
