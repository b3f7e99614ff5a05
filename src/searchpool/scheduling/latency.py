"""How long a provider usually takes, and so when a second call is worth its price."""

from typing import NamedTuple, Self

HEDGES_PER_CALL = 0.05
SHORTEST_HEDGE_DELAY = 0.2
"""Below this, a delay is more likely this machine's than the vendor's, and nobody feels it."""

_SAMPLES_NEEDED = 5
_SAMPLES_REMEMBERED = 16
_MOST_HEDGES_SAVED = 10.0


class Latency(NamedTuple):
    mean: float = 0.0
    deviation: float = 0.0
    samples: float = 0
    hedges: float = _MOST_HEDGES_SAVED / 2
    """How many hedges the calls so far have paid for."""

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls(*map(float, text.split()))

    def encode(self) -> str:
        return " ".join(map(repr, self))

    @property
    def hedge_delay(self) -> float | None:
        """The seconds after which a call is unusually slow, once that is known."""
        if self.samples < _SAMPLES_NEEDED:
            return None
        return max(SHORTEST_HEDGE_DELAY, 1.5 * self.mean, self.mean + 4 * self.deviation)

    def after_call(self, seconds: float) -> "Latency":
        if hedge_delay := self.hedge_delay:
            # One stall must not teach us to sit out the next.
            seconds = min(seconds, 2 * hedge_delay)
        samples = min(self.samples + 1, _SAMPLES_REMEMBERED)
        error = seconds - self.mean
        spread = abs(error) if self.samples else 0.0
        return Latency(
            self.mean + error / samples,
            self.deviation + (spread - self.deviation) / samples,
            samples,
            min(self.hedges + HEDGES_PER_CALL, _MOST_HEDGES_SAVED),
        )

    def after_hedge(self) -> "Latency":
        return self._replace(hedges=self.hedges - 1)
