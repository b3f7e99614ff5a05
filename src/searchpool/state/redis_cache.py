"""The cache that several machines share: Redis or Valkey. Redis deletes what expires."""

import math
from collections.abc import Collection
from typing import Any

from searchpool.state.cache import CLAIM_SECONDS, REQUEST_CHARS, Contents, Entry
from searchpool.state.redis_link import RedisLink
from searchpool.state.store import StoreError

PREFIX = "searchpool:cache:1:"
"""A release that cannot read this layout takes the next number, and leaves these keys alone."""

# entry:KEY is a hash, and newest:REQUEST names one. The list `order` has each entry's key, time and
# size, oldest first, and `bytes` is the sum of the sizes.
_PRELUDE = f"""
local P, CLAIM_MS = '{PREFIX}', {round(CLAIM_SECONDS * 1000)}
local function read(key)
  return {{key, unpack(redis.call('HMGET', P .. 'entry:' .. key, 'at', 'until', 'body'))}}
end
local function drop_oldest(unless_alive)
  local item = redis.call('LINDEX', P .. 'order', 0)
  if not item then return false end
  local key, at, size = string.match(item, '(%S+) (%S+) (%S+)')
  if redis.call('HGET', P .. 'entry:' .. key, 'at') == at then
    if unless_alive then return false end
    redis.call('DEL', P .. 'entry:' .. key, P .. 'newest:' .. key:sub(1, {REQUEST_CHARS}))
  end
  redis.call('LPOP', P .. 'order')
  redis.call('DECRBY', P .. 'bytes', size)
  return true
end
local function bytes() return tonumber(redis.call('GET', P .. 'bytes')) or 0 end
"""
_GET = "return read(ARGV[1])"
_NEWEST = "return read(redis.call('GET', P .. 'newest:' .. ARGV[1]) or '')"
_CLAIM = """
if (redis.call('HGET', P .. 'entry:' .. ARGV[1], 'at') or '') ~= ARGV[2] then return false end
return redis.call('SET', P .. 'claim:' .. ARGV[1], '', 'NX', 'PX', CLAIM_MS)
"""
_RENEW = "for _, key in ipairs(ARGV) do redis.call('PEXPIRE', P .. 'claim:' .. key, CLAIM_MS) end"
_RELEASE = f"""
local key, at, till, body, ms, size, most = unpack(ARGV)
redis.call('DEL', P .. 'claim:' .. key)
if not at then return end
local old = redis.call('HMGET', P .. 'entry:' .. key, 'at', 'size')
if old[1] and redis.call('LREM', P .. 'order', -1, table.concat({{key, unpack(old)}}, ' ')) > 0 then
  redis.call('DECRBY', P .. 'bytes', old[2])
end
for _ = 1, 1000 do
  if not drop_oldest(bytes() + size <= tonumber(most)) then break end
end
redis.call('HSET', P .. 'entry:' .. key, 'at', at, 'until', till, 'body', body, 'size', size)
redis.call('SET', P .. 'newest:' .. key:sub(1, {REQUEST_CHARS}), key, 'PX', ms)
redis.call('PEXPIRE', P .. 'entry:' .. key, ms)
redis.call('RPUSH', P .. 'order', key .. ' ' .. at .. ' ' .. size)
redis.call('INCRBY', P .. 'bytes', size)
local longest = math.max(tonumber(ms), redis.call('PTTL', P .. 'order'))
for _, name in ipairs({{'order', 'bytes'}}) do redis.call('PEXPIRE', P .. name, longest) end
"""
_DROP_SOME = """
for _ = 1, 1000 do
  if not drop_oldest(ARGV[1] == 'expired') then
    return {redis.call('LLEN', P .. 'order'), bytes()}
  end
end
"""
_BYTES_PER_ENTRY = 500


class RedisCache:
    def __init__(self, url: str, most_bytes: int) -> None:
        self._link = RedisLink(url, "cache_store")
        self._most_bytes = most_bytes

    async def get(self, key: str) -> Entry | None:
        return _entry(await self._run(_GET, key))

    async def newest(self, request: str) -> Entry | None:
        return _entry(await self._run(_NEWEST, request))

    async def claim(self, key: str, seen: Entry | None) -> bool:
        return bool(await self._run(_CLAIM, key, repr(float(seen.stored_at)) if seen else ""))

    async def renew(self, keys: Collection[str]) -> None:
        await self._run(_RENEW, *keys)

    async def release(self, key: str, entry: Entry | None) -> None:
        values: tuple[str | int, ...] = ()
        if entry and (size := len(entry.body) + _BYTES_PER_ENTRY) < self._most_bytes / 2:
            at, until = float(entry.stored_at), float(entry.expires_at)
            ms = max(1, math.ceil((until - at) * 1000))
            values = repr(at), repr(until), entry.body.decode(), ms, size, self._most_bytes
        await self._run(_RELEASE, key, *values)

    async def contents(self) -> Contents:
        return await self._drop("expired")

    async def clear(self) -> None:
        await self._drop("all")

    async def close(self) -> None:
        await self._link.close()

    async def _drop(self, which: str) -> Contents:
        """In steps, so that Redis serves others in between."""
        while not (left := await self._run(_DROP_SOME, which)):
            pass
        return Contents(*left)

    async def _run(self, script: str, *arguments: str | int) -> Any:
        return await self._link.call("EVAL", _PRELUDE + script, 0, *arguments)


def _entry(fields: list[Any]) -> Entry | None:
    key, at, until, body = fields
    try:
        return Entry(key, float(at), float(until), body.encode()) if body else None
    except (TypeError, ValueError):
        raise StoreError("An entry in Redis is damaged. Run `searchpool cache clear`.") from None
