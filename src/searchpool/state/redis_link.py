"""One connection to Redis, shared by any number of steps, that keeps no search waiting long.

Commands queue up and leave in batches, so a thousand searches need one socket, and their answers
come back in the order asked. A watch ticks while a batch is out and charges the delay to whoever
waits. It counts ticks rather than seconds, so a busy event loop does not pass for a slow Redis.

redis-py's pool with `asyncio.timeout` does not do: it takes a connection for each step in flight,
and steps on different connections lose the order on which `SharedState.update` builds. The tests
in `tests/state` fail on both counts.
"""

import asyncio
import contextlib
import os
import ssl
from collections import deque
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from searchpool.messages import MASK
from searchpool.state.store import StoreError, StoreTimeout, current_timeout, one_search

if TYPE_CHECKING:
    from redis.asyncio.connection import AbstractConnection

_BATCH_SIZE = 100
_TICK_SECONDS = 0.005
_FREE_TICKS = 2
"""Even an instant answer takes this many turns of the event loop to reach us."""
_RECONNECT_AFTER_SECONDS = 5.0
_CONNECT_SECONDS = 2

Command = tuple[str | float, ...]


class _Step(NamedTuple):
    command: Command
    answer: asyncio.Future[Any]
    timeout: StoreTimeout


class RedisLink:
    def __init__(self, url: str, setting: str = "state_url") -> None:
        self._url = url
        self._setting = setting
        self._waiting: deque[_Step] = deque()
        self._sent: list[_Step] = []
        self._quiet_ticks = 0
        self._pump: asyncio.Task[None] | None = None
        self._watch: asyncio.TimerHandle | None = None
        self._refusal: str | None = None
        try:
            self._connection = _connection_to(url)
        except ImportError:
            self._refusal = f"{setting} needs the redis extra: pip install 'searchpool[redis]'"
        except (ValueError, TypeError):  # Their text may quote the password.
            self._refusal = f"{setting} cannot be read; check its port, and %-escape the password"

    async def call(self, *command: str | float) -> Any:
        """Redis's answer. A command is sent even if its caller is cancelled meanwhile."""
        if self._refusal:
            raise StoreError(self._refusal)
        step = _Step(command, asyncio.get_running_loop().create_future(), current_timeout())
        self._waiting.append(step)
        if self._pump is None:
            self._pump = asyncio.create_task(self._send_while_needed())
        if self._watch is None:
            self._watch_on()
        answer = await step.answer
        if isinstance(answer, StoreError):
            raise StoreError(*answer.args)
        return answer

    async def close(self) -> None:
        """Let the steps under way finish, and hang up."""
        if self._refusal:
            return
        self._refusal = "the connection to Redis is closed"
        if answers := [step.answer for step in (*self._sent, *self._waiting)]:
            await asyncio.wait(answers)
        if self._watch:
            self._watch.cancel()
        if self._pump:
            self._pump.cancel()
            await asyncio.wait([self._pump])
        await self._hang_up()

    async def _send_while_needed(self) -> None:
        while self._waiting:
            self._sent = list(islice(self._waiting, _BATCH_SIZE))
            for _ in self._sent:
                self._waiting.popleft()
            was_connected = self._connection.is_connected
            try:
                async with asyncio.timeout(_RECONNECT_AFTER_SECONDS):
                    await self._exchange(self._sent)
            except Exception as error:  # What is not Redis can make its client raise anything.
                await self._hang_up()
                if was_connected:  # Servers and firewalls drop idle connections.
                    self._waiting.extendleft(s for s in reversed(self._sent) if not s.answer.done())
                else:
                    self._give_up(self._describe(error))
        self._sent, self._pump = [], None

    async def _exchange(self, steps: list[_Step]) -> None:
        from redis import ResponseError

        connection = self._connection
        if not connection.is_connected:
            self._quiet_ticks = 0
            await connection.connect()  # type: ignore[no-untyped-call]
        self._quiet_ticks = 0
        await connection.send_packed_command(connection.pack_commands(s.command for s in steps))
        for step in steps:
            try:
                answer = await connection.read_response()
            except ResponseError as error:
                answer = StoreError(self._describe(error))
            if not step.answer.done():
                step.answer.set_result(answer)

    def _watch_on(self) -> None:
        loop = asyncio.get_running_loop()
        self._watch = loop.call_later(_TICK_SECONDS, self._tick, loop.time())

    def _tick(self, since: float) -> None:
        self._watch = None
        self._quiet_ticks += 1
        if self._quiet_ticks > _FREE_TICKS:
            delay = min(asyncio.get_running_loop().time() - since, 2 * _TICK_SECONDS)
            kept = {s.timeout for s in (*self._sent, *self._waiting) if not s.answer.done()}
            for timeout in kept:
                timeout.left -= delay
            if any(timeout.left <= 0 for timeout in kept):
                self._give_up("Redis does not answer in time")
        if self._sent or self._waiting:
            self._watch_on()

    def _give_up(self, why: str) -> None:
        """Fail every step. The connection stays: it may only be slow to set up, or paused."""
        for step in (*self._sent, *self._waiting):
            if not step.answer.done():
                step.answer.set_result(StoreError(why))
        self._waiting.clear()
        self._sent = []

    async def _hang_up(self) -> None:
        with contextlib.suppress(Exception):
            await self._connection.disconnect(nowait=True)

    def _describe(self, error: Exception) -> str:
        """The client's own text names the address, which in a mistyped URL is the password."""
        from redis import AuthenticationError, ResponseError

        match error, error.__cause__ or error.__context__:
            case AuthenticationError(), _:
                return f"Redis refused the user or password in {self._setting}"
            case ResponseError(), _:
                password = unquote(urlsplit(self._url).password or "")
                text = str(error).replace(password, MASK) if password else str(error)
                return f"Redis answered: {text}"
            case _, ssl.SSLError():
                cause = "TLS error; ?ssl_ca_certs=FILE names your own authority"
            case _, OSError(errno=int(number)) if number > 0:
                cause = os.strerror(number)
            case _:
                cause = type(error).__name__
        return f"Redis cannot be reached ({cause}); check that it runs, and {self._setting}"


async def redis_answers(url: str) -> bool:
    link = RedisLink(url)
    try:
        with one_search():
            current_timeout().left = _CONNECT_SECONDS
            await link.call("PING")
    except StoreError:
        return False
    finally:
        await link.close()
    return True


def _connection_to(url: str) -> "AbstractConnection":
    from redis.asyncio import ConnectionPool

    pool = ConnectionPool.from_url(
        url, protocol=2, decode_responses=True, encoding_errors="replace", socket_timeout=None
    )
    return pool.make_connection()  # type: ignore[no-untyped-call, no-any-return]
