"""One connection to Redis, shared by any number of callers, that keeps none waiting long.

Commands are queued and sent in pipelined batches, one batch at a time. So they run in the order of
the calls, which `SharedState.update` relies on and a connection pool would not guarantee.

The `redis` package is optional, so it is imported only when the first batch is sent.
"""

import asyncio
import ssl
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from searchpool.concurrency import cancel
from searchpool.errors import system_reason
from searchpool.messages import MASK
from searchpool.state.store import StoreError

if TYPE_CHECKING:
    from redis.asyncio import Redis

TIMEOUT_SECONDS = 0.15
"""When a batch takes longer than this, every waiting call fails."""
_BATCH_SIZE = 100
_TICK_SECONDS = 0.01
_RECONNECT_AFTER_SECONDS = 5.0
_PING_SECONDS = 2.0

_Command = tuple[str | float, ...]


class RedisLink:
    def __init__(self, url: str, setting: str, timeout: float | None = None) -> None:
        self._url = url
        self._setting = setting
        self._timeout = timeout
        self._client: Redis | None = None
        self._queue: list[tuple[_Command, asyncio.Future[Any]]] = []
        """The commands that have no answer yet, starting with the batch in flight."""
        self._sender: asyncio.Task[None] | None = None
        self._closed = False

    async def call(self, *command: str | float) -> Any:
        """Return Redis's answer. The command is sent even if its caller is cancelled meanwhile."""
        if self._closed:
            raise StoreError("the connection to Redis is closed")
        self._queue.append((command, future := asyncio.get_running_loop().create_future()))
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_queue())
        if isinstance(answer := await future, Exception):
            raise StoreError(self._describe(answer))
        return answer

    async def close(self) -> None:
        """Let the calls in flight finish, and disconnect."""
        self._closed = True
        if self._queue:
            await asyncio.wait([future for _, future in self._queue])
        await cancel([self._sender])
        if self._client:
            with suppress(Exception):
                await self._client.aclose()

    async def _send_queue(self) -> None:
        while batch := [command for command, _ in self._queue[:_BATCH_SIZE]]:
            await self._watch(asyncio.create_task(self._send(batch)))

    async def _watch(self, batch: asyncio.Task[list[Any]]) -> None:
        """A late batch is left running, or a connection that is slow to open would never open."""
        is_late = False
        try:
            while not await _finishes_within(batch, self._timeout or TIMEOUT_SECONDS):
                self._answer([TimeoutError()] * len(self._queue))
                is_late = True
        finally:
            if batch.cancel():
                await asyncio.wait([batch])
        if error := batch.exception():
            self._answer([error] * len(self._queue))
        elif not is_late:
            self._answer(batch.result())

    async def _send(self, commands: list[_Command]) -> list[Any]:
        self._client = self._client or _new_client(self._url)
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return await pipeline.execute(raise_on_error=False)

    def _answer(self, answers: list[Any]) -> None:
        """Resolve the oldest calls in the queue, one for each answer."""
        for (_, future), answer in zip(self._queue, answers, strict=False):
            if not future.cancelled():
                future.set_result(answer)
        del self._queue[: len(answers)]

    def _describe(self, error: Exception) -> str:
        """The client's own messages quote the address, which in a mistyped URL is the password."""
        if isinstance(error, ImportError):
            return f"{self._setting} needs the redis extra: pip install 'searchpool[redis]'"
        from redis import AuthenticationError, ResponseError

        match error, error.__cause__ or error.__context__:
            case TimeoutError(), _:
                return "Redis does not answer in time"
            case ValueError() | TypeError(), _:
                return f"{self._setting} cannot be read; check its port, and %-escape the password"
            case AuthenticationError(), _:
                return f"Redis refused the user or password in {self._setting}"
            case ResponseError(), _:
                password = unquote(urlsplit(self._url).password or "")
                text = str(error).replace(password, MASK) if password else str(error)
                return f"Redis answered: {text}"
            case _, ssl.SSLError():
                cause = "TLS error; ?ssl_ca_certs=FILE names your own authority"
            case _, OSError(errno=int(number)) as fault if number > 0:
                cause = system_reason(fault)
            case _:
                cause = type(error).__name__
        return f"Redis cannot be reached ({cause}); check that it runs, and {self._setting}"


async def redis_answers(url: str) -> bool:
    link = RedisLink(url, "state_url", _PING_SECONDS)
    try:
        return bool(await link.call("PING"))
    except StoreError:
        return False
    finally:
        await link.close()


def _new_client(url: str) -> "Redis":
    from redis.asyncio import ConnectionError, Redis
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff

    return Redis.from_url(
        url,
        protocol=2,
        decode_responses=True,
        encoding_errors="replace",
        socket_timeout=_RECONNECT_AFTER_SECONDS,
        # Send a batch once more if its connection breaks, since firewalls drop idle ones.
        retry=Retry(NoBackoff(), 1, (ConnectionError,)),
    )


async def _finishes_within(task: asyncio.Task[Any], seconds: float) -> bool:
    """Count ticks and not seconds, so that a busy event loop is not mistaken for a slow Redis."""
    for _ in range(round(seconds / _TICK_SECONDS)):
        await asyncio.wait([task], timeout=_TICK_SECONDS)
        if task.done():
            return True
    return False
