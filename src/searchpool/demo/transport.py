"""The demo's only way out, which leads to its simulated vendors whatever the settings say."""

from ipaddress import ip_address

from searchpool.config.live import LiveConfig
from searchpool.models import AttemptCode
from searchpool.providers.base import AttemptError, HttpReply, HttpRequest
from searchpool.query.addresses import Address
from searchpool.sim import Simulator
from searchpool.transport import Transport

_CREDITS_OF_A_NEW_KEY = 1000
_ANY_PUBLIC_ADDRESS = ip_address("1.1.1.1")


class SimulatedTransport(Transport):
    def __init__(self, sim: Simulator, live: LiveConfig) -> None:
        super().__init__()
        self._sim = sim
        self._live = live

    async def send(
        self,
        request: HttpRequest,
        *,
        proxy: str | None,
        timeout: float,  # noqa: ASYNC109
    ) -> HttpReply:
        vendors = self._sim.vendors.values()
        if not request.url.startswith(tuple(f"{vendor.origin}/" for vendor in vendors)):
            raise AttemptError(AttemptCode.ERROR, "the demo reaches only its simulated vendors")
        self._issue_new_keys()
        for vendor in vendors:  # Their logs are for tests, and would grow without end.
            vendor.calls.clear()
            for key in vendor.keys.values():
                key.calls.clear()
        return await super().send(request, proxy=None, timeout=timeout)

    async def glance_at(self, host: str) -> list[Address]:
        return [_ANY_PUBLIC_ADDRESS]

    def _issue_new_keys(self) -> None:
        """Whatever is typed into the page as a key works."""
        for name, setup in self._live.current().setups.items():
            vendor = self._sim[name]
            for key in setup.keys:
                secret = key.credential.secret
                if secret and secret not in vendor.keys:
                    issued = vendor.add_key(secret, credits=_CREDITS_OF_A_NEW_KEY)
                    issued.token = key.credential.endpoint
