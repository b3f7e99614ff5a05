import pytest

from searchpool.transport import Transport
from tests.providers.harness import Line, build
from tests.simulators import Simulator


@pytest.fixture
async def transport():
    transport = Transport()
    yield transport
    await transport.close()


@pytest.fixture
def connect(transport):
    """Makes a `Line` to a simulated vendor from a variant's name and further settings."""
    with Simulator() as sim:

        def connect(variant, **settings):
            vendor = sim[build(variant).name]
            provider = build(variant, **vendor.settings | settings)
            if "anonymous" in variant:
                vendor = sim.exa_mcp if vendor is sim.exa else vendor
                vendor.anonymous.account.limiter.limits = {}
            key = vendor.add_key() if provider.key_variable else vendor.anonymous
            return Line(provider, vendor, key, transport)

        yield connect
