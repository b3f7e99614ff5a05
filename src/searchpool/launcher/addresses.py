"""Where this home's gateways say that they listen: a file for each, named after its port.

A file is only a hint. It may have outlived a crash or a reboot, so the listener is always asked.
"""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from searchpool.config.home import Home

FORMAT = 1


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self}"

    def from_here(self) -> "Address":
        """The address by which this machine reaches a listener that is bound to this one."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


def announced(home: Home, *, within_seconds: float | None = None) -> list[Address]:
    addresses = []
    with suppress(OSError):
        for file in sorted(_folder(home).iterdir()):
            with suppress(OSError, ValueError, LookupError, TypeError):
                if not within_seconds or abs(time.time() - file.stat().st_mtime) < within_seconds:
                    host = str(json.loads(file.read_bytes())["host"])
                    addresses.append(Address(host, int(file.stem)))
    return addresses


def announce(home: Home, address: Address) -> None:
    from searchpool.config.files import write_atomically

    write_atomically(_file(home, address), json.dumps({"version": FORMAT, "host": address.host}))


def withdraw(home: Home, address: Address) -> None:
    with suppress(OSError):
        _file(home, address).unlink()


def _folder(home: Home) -> Path:
    return home.state_dir / "gateways"


def _file(home: Home, address: Address) -> Path:
    return _folder(home) / f"{address.port}.json"
