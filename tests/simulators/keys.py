"""Keys as a vendor keeps them: their accounts, rate limits and credit."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field

from tests.simulators.calls import Call, Latency
from tests.simulators.faults import Scripted

AMPLE_CREDITS = 1_000_000


@dataclass
class Limiter:
    """Sliding windows over the calls that were let in. `limits` maps seconds to calls."""

    limits: dict[float, float] = field(default_factory=dict)
    _arrivals: dict[tuple[str, float], deque[float]] = field(
        default_factory=lambda: defaultdict(deque), repr=False
    )

    def admit(self, now: float, lane: str = "") -> float:
        """Count a call and return 0, or else the seconds until there is room for it."""
        wait = 0.0
        for seconds, most in self.limits.items():
            arrivals = self._arrivals[lane, seconds]
            while arrivals and arrivals[0] + seconds <= now:
                arrivals.popleft()
            if len(arrivals) >= most:
                wait = max(wait, arrivals[0] + seconds - now if arrivals else seconds)
        if not wait:
            for seconds in self.limits:
                self._arrivals[lane, seconds].append(now)
        return wait


@dataclass
class Account:
    """What keys share. Credit is in the vendor's unit: dollars for Exa, else credits or calls."""

    credits: float = AMPLE_CREDITS
    # Pay-as-you-go credit, spent after the plan's.
    paygo: float | None = None
    used: float = 0
    free: bool = False
    # Closed by the vendor, which is not the same refusal as an unknown key.
    banned: bool = False
    limiter: Limiter = field(default_factory=Limiter)

    @property
    def left(self) -> float:
        return round(self.credits + (self.paygo or 0) - self.used, 6)


class Key(Scripted):
    """A key that the vendor issued. Any of its state may change while the simulator runs."""

    def __init__(self, secret: str, account: Account, limit: float | None = None) -> None:
        super().__init__()
        self.secret = secret
        self.account = account
        # A cap on this key alone, within its account's credit.
        self.limit = limit
        self.used: float = 0
        self.revoked = False
        self.latency: Latency | None = None
        # Only CloudsWay has these: the key's own search URL, and the secret part of that URL.
        self.endpoint = ""
        self.token = ""
        self.calls: list[Call] = []

    def __repr__(self) -> str:
        return f"<Key …{self.secret[-4:]}>"

    @property
    def searches(self) -> list[Call]:
        return [call for call in self.calls if call.kind == "search"]

    @property
    def left(self) -> float:
        own = math.inf if self.limit is None else round(self.limit - self.used, 6)
        return min(own, self.account.left)

    def revoke(self) -> None:
        self.revoked = True

    def spend(self, credits: float | None = None) -> None:
        """Use up that much credit, or all that is left."""
        amount = self.left if credits is None else credits
        self.used += amount
        self.account.used += amount

    def top_up(self, credits: float) -> None:
        self.account.credits += credits
        if self.limit is not None:
            self.limit += credits
