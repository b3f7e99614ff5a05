"""The demo's vendors, its keys, and the home that leads to them."""

import random
from typing import Any

from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.keys import add_key
from searchpool.providers import PROVIDERS
from searchpool.sim import Call, Simulator, faults
from searchpool.sim.calls import Latency

USUAL_SECONDS = {"tavily": 0.62, "exa": 0.41, "doubao": 0.28}
"""How long the vendors that start with keys take to answer."""

_OTHER_SECONDS = 0.35
_STALL_SECONDS = 4
_STALL_SHARE = 0.04


def furnish(home: Home, sim: Simulator) -> None:
    """Issue the keys, and write settings under which every provider leads to `sim`."""
    with edit(home, {}) as draft:
        draft.set("provider_priority", list(USUAL_SECONDS))
        draft.set("language_priority.zh", ["doubao"])
        for name in PROVIDERS:
            sim[name].latency = _latency(USUAL_SECONDS.get(name, _OTHER_SECONDS))
            draft.set(f"providers.{name}", sim[name].settings | {"keys": []})

        def add(provider: str, key_id: str, credits: int, used: int, **fields: Any) -> None:
            key = sim[provider].add_key(credits=credits)
            key.spend(used)
            add_key(draft, provider, secret=key.secret, fields={"id": key_id, **fields})

        add("tavily", "team", 150_000, 56_240, account="team", rpm=100, remark="Shared by the team")
        # A few searches from its end.
        add("tavily", "trial", 1000, 996, account="trial", remark="Free plan")
        add("exa", "research", 100_000, 0, rpm=300)
        add("doubao", "volcengine", 100_000, 0, monthly_allowance=20_000)
    sim.tavily.fail(faults.server_error(), times=1)


def _latency(usual: float) -> Latency:
    def seconds(call: Call) -> float:
        stalls = call.kind == "search" and random.random() < _STALL_SHARE
        return _STALL_SECONDS if stalls else usual * random.uniform(0.75, 1.25)

    return seconds
