"""What every simulated vendor does with a call: key, rate, fault, fields, credit, then results."""

import math
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from secrets import token_hex
from typing import ClassVar

from tests.simulators.calls import (
    Call,
    Cause,
    Json,
    Kind,
    Latency,
    Problem,
    RefusalError,
    Reply,
    json_reply,
)
from tests.simulators.faults import Scripted
from tests.simulators.keys import Account, Key
from tests.simulators.pages import Page, Search, generate
from tests.simulators.web import WebPage

Problems = Mapping[Cause, Problem]
Routes = Mapping[str, Kind]

_PLAIN_PROBLEMS: Problems = {
    "bad_key": Problem(401, "", "Unauthorized"),
    "bad_request": Problem(400, "", "Bad Request"),
    "bad_page": Problem(422, "", "Unprocessable Content"),
    "not_found": Problem(404, "", "Not Found"),
    "rate_limit": Problem(429, "", "Too Many Requests"),
    "spent": Problem(402, "", "Payment Required"),
    "server_error": Problem(500, "", "Internal Server Error"),
}


class Vendor(Scripted, ABC):
    """A vendor's service. A subclass has a method named after each kind in its `routes`."""

    name: ClassVar[str]
    routes: ClassVar[Routes]
    problems: ClassVar[Problems] = {}
    key_prefix: ClassVar[str] = "sim-"
    # The header that holds the bare key, if it is not a Bearer token.
    key_header: ClassVar[str | None] = None
    # The path that `base_url` ends in.
    root: ClassVar[str] = ""
    sends_retry_after = False
    # The rate limits of a free account, as {seconds: calls}.
    free_limits: ClassVar[Mapping[float, float]] = {}
    # The answer to a banned account, if it differs from the answer to a bad key.
    banned: ClassVar[Problem | str] = ""

    def __init__(self) -> None:
        super().__init__()
        self.origin = ""
        self.keys: dict[str, Key] = {}
        self.calls: list[Call] = []
        self.latency: Latency = 0
        self.pages: Sequence[Page] | Callable[[Search], Sequence[Page]] | None = None
        # This vendor's own view of some URLs, in front of the simulator's.
        self.web = ChainMap[str, WebPage]()
        # Short for `web[url] = WebPage(status=404)`.
        self.dead_urls: set[str] = set()
        self.on_release: Callable[[], object] = lambda: None
        self._accounts: dict[str, Account] = {}

    @property
    def base_url(self) -> str:
        return self.origin + self.root

    @property
    def settings(self) -> dict[str, str]:
        """The provider's settings that lead all of its calls here."""
        return {"base_url": self.base_url}

    @property
    def searches(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "search"]

    @property
    def reads(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "extract"]

    def add_key(
        self,
        secret: str | None = None,
        *,
        qps: int | None = None,
        rpm: int | None = None,
        credits: float | None = None,
        paygo: float | None = None,
        key_limit: float | None = None,
        account: str | None = None,
        free: bool = False,
    ) -> Key:
        """Issue a key. Keys of one `account` share all limits and credit but `key_limit`."""
        owner = self._accounts.setdefault(account, Account()) if account else Account()
        given = {seconds: most for seconds, most in ((1.0, qps), (60.0, rpm)) if most is not None}
        owner.free |= free
        owner.limiter.limits = {
            **(self.free_limits if free else {}),
            **owner.limiter.limits,
            **given,
        }
        if credits is not None:
            owner.credits = credits
        if paygo is not None:
            owner.paygo = paygo
        key = Key(secret or self.key_prefix + token_hex(16), owner, key_limit)
        self.furnish(key)
        self.keys[key.secret] = key
        return key

    def release(self) -> None:
        """Let the calls that are stalled now have their answers."""
        self.on_release()

    def receive(self, call: Call) -> Reply:
        """Decide a call's fate, at the moment that it arrives."""
        try:
            call.kind = self.route(call)
            call.key = self.identify(call)
            return self._serve(call)
        except RefusalError as refusal:
            return self._refuse(call, refusal)
        finally:
            # Last, so that another thread never sees a call whose outcome is still open.
            if call.key:
                call.key.calls.append(call)
            self.calls.append(call)

    def delay(self, call: Call) -> float:
        latency = call.key.latency if call.key and call.key.latency is not None else self.latency
        return latency(call) if callable(latency) else latency

    def _serve(self, call: Call) -> Reply:
        if not call.key or call.key.revoked:
            raise RefusalError("bad_key")
        if call.key.account.banned:
            raise RefusalError("bad_key", self.banned)
        if wait := self.admit(call, call.key):
            header = wait if self.sends_retry_after else None
            raise RefusalError("rate_limit", self.limited(call.key, wait), retry_after=header)
        call.fault = call.key.next_fault(call.kind) or self.next_fault(call.kind)

        def answer() -> Reply:
            return self.wrap(call, getattr(self, call.kind)(call, call.key))

        if not call.fault:
            return answer()
        call.outcome = call.fault.name
        return call.fault.play(call, answer)

    def _refuse(self, call: Call, refusal: RefusalError) -> Reply:
        problem = refusal.problem
        if isinstance(problem, str):
            usual = self.problems.get(refusal.cause, _PLAIN_PROBLEMS[refusal.cause])
            problem = usual._replace(text=problem or usual.text)
        call.outcome, call.complaint = refusal.cause, problem.text
        reply = self.error(call, problem, refusal)
        if refusal.retry_after is not None and reply.status != 200:
            reply.headers["Retry-After"] = str(math.ceil(refusal.retry_after))
        return reply

    # A vendor may override the following steps.

    def furnish(self, key: Key) -> None:
        """Give a new key whatever else comes with it."""

    def route(self, call: Call) -> Kind:
        if kind := self.routes.get(f"{call.method} {call.path}"):
            return kind
        raise RefusalError("not_found")

    def identify(self, call: Call) -> Key | None:
        secret = call.headers.get(self.key_header, "") if self.key_header else bearer(call)
        return self.keys.get(secret)

    def admit(self, call: Call, key: Key) -> float:
        """Count the call against its rate limit, which each path has to itself."""
        return 0 if call.kind == "usage" else key.account.limiter.admit(call.arrived, call.path)

    def limited(self, key: Key, wait: float) -> str:
        """The text of a rate limit, where it gives the limit or the wait."""
        return ""

    def spent(self, key: Key, cost: float) -> Problem | str:
        """The problem of a key that cannot pay, where the vendor has more than one."""
        return ""

    def wrap(self, call: Call, answer: Json) -> Reply:
        return json_reply(answer)

    @abstractmethod
    def search(self, call: Call, key: Key) -> Json: ...

    @abstractmethod
    def error(self, call: Call, problem: Problem, refusal: RefusalError) -> Reply: ...

    # The following are helpers for a vendor's own methods.

    def charge(self, call: Call, key: Key, cost: float = 1) -> None:
        if key.left < cost or key.left <= 0:
            raise RefusalError("spent", self.spent(key, cost))
        key.spend(cost)
        call.cost = cost

    def visit(self, url: str) -> WebPage:
        return WebPage(status=404) if url in self.dead_urls else self.web.get(url, WebPage())

    def find(self, call: Call, search: Search, form: Callable[[Page, int], Json]) -> list[Json]:
        """The results of a search, each put in the vendor's form from its page and rank."""
        call.query = search.query
        pages = self.pages(search) if callable(self.pages) else self.pages
        if pages is None:
            pages = generate(search, self.name)
        results = [form(page, rank) for rank, page in enumerate(pages[: search.count])]
        return call.fault.edit(results) if call.fault else results


def bearer(call: Call) -> str:
    scheme, _, secret = call.headers.get("Authorization", "").partition(" ")
    return secret if scheme == "Bearer" else ""


def present(**fields: object) -> Json:
    """The fields that have a value, for those that a vendor leaves out rather than nulls."""
    return {name: value for name, value in fields.items() if value is not None}
