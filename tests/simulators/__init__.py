"""Strict simulators of the search vendors, over real HTTP on loopback.

The tests and the benchmarks use them. They share no code with `searchpool.providers`, so that they
are an independent check on the adapters.

    with Simulator() as sim:                          # in sync and async code alike
        key = sim.tavily.add_key(qps=3, credits=100)  # key.secret; for CloudsWay, key.endpoint too
        sim.tavily.settings                           # the [providers.tavily] table that leads here
        ...
        assert [call.outcome for call in sim.tavily.searches] == ["ok", "rate_limit"]

A simulator refuses what its vendor refuses, in the vendor's own form. It also refuses what the
vendor would silently ignore or cut, such as a misspelt field, so that the slip fails a test.

Keys have no rate limit and ample credit unless `add_key` says otherwise; `free=True` gives the
limits of a free Serper, Firecrawl or Linkup account. `key.revoke()`, `key.spend()`, `key.top_up(n)`
and `key.account.banned = True` change one while the simulator runs. SearXNG and the keyless tiers
(Exa's is `sim.exa_mcp`) count callers without a key against their `anonymous` key, whose
limits are in `anonymous.account.limiter.limits`. A vendor's other switches are in its `__init__`.

Results are made from the query and obey its filters; every second one is shared among vendors.
`vendor.pages` replaces them, unfiltered, with a list of `Page` or a function of the `Search`.
`vendor.latency` and `key.latency` delay every reply by seconds, or by a function of the `Call`.

Every URL can be read, and has a made-up text, unless `web` says otherwise. Each vendor reports a
page in its own way. Such calls have the kind "extract", and are listed in `vendor.reads`.

    sim.web[url] = WebPage("The text.", "The title")  # for every vendor; also WebPage.long(50_000)
    sim.web[url] = WebPage(status=404)                # dead; 403 is barred
    sim.web[url] = WebPage(slow=True)                 # the vendor's time limit, reported at once
    sim.jina.web[url] = WebPage(pdf_pages=80)         # for this vendor alone

Faults are scripted on a key or a whole vendor, and play in the order given; see `faults`:

    key.fail(faults.server_error(), times=2)          # twice, then healthy
    sim.exa.fail(faults.stall())                      # always, until heal(); release() lets them go
    sim.tavily.fail(faults.html(), on="usage")        # a usage endpoint fails only when named

`calls` on the simulator, a vendor or a key lists every `Call` in order of arrival; `searches`
leaves out the other kinds, such as a usage refresh in the background.
"""

from tests.simulators import faults
from tests.simulators.calls import Call, busiest
from tests.simulators.keys import Key
from tests.simulators.pages import Page, Search
from tests.simulators.simulator import Simulator
from tests.simulators.vendor import Vendor
from tests.simulators.web import WebPage

__all__ = ["Call", "Key", "Page", "Search", "Simulator", "Vendor", "WebPage", "busiest", "faults"]
