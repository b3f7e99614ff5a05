"""The `sim` fixture, and a home whose providers all lead to it. See `tests.simulators`."""

import tomllib

import pytest
import tomlkit

from searchpool.config.files import write_atomically
from tests.simulators import Key, Simulator

# These providers can be used without being named, so they always point at the simulator.
UNNAMED = ("tavily", "exa", "doubao", "cloudsway", "firecrawl", "parallel", "keenable", "jina")
DEFAULT_ACCESS = {"require_token": None}


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator


def entry(key, **fields):
    """A simulated key with more fields for its entry in `keys`, such as `id`, `rpm` or `qps`."""
    return {"key": key, **fields}


def write_home(home, sim, **settings):
    """Write `config.toml` and `credentials.env`, and return the path of the first.

    An argument named after a provider is its list of keys, or its whole table with that list under
    `keys`. Any other is a top-level setting. A key is a `Key`, an `entry`, or a plain dict:

        write_home(home, sim, tavily=[first, entry(second, id="work", rpm=600)], hedge=False)
        write_home(home, sim, exa=[{"anonymous": True}], searxng={})
        write_home(home, sim, doubao={"keys": [key], "edition": "global"})

    `own` has whole tables by name. `direct` is off unless its table is given, so that no site is
    asked for a page. The gateway needs no token unless `server` says so.
    `server=DEFAULT_ACCESS` leaves that setting out.
    The secrets are named `SIM_TAVILY_1`, `SIM_TAVILY_2` and so on, which are the default ids too.
    """
    server = {"require_token": False} | settings.get("server", {})
    settings["server"] = {name: value for name, value in server.items() if value is not None}
    named = {name: settings.pop(name) for name in list(settings) if name in sim.vendors}
    providers, secrets = {"direct": settings.pop("direct", {"enabled": False})}, {}
    providers |= settings.pop("own", {})
    for name, given in ({name: {} for name in UNNAMED} | named).items():
        table = sim[name].settings | (given if isinstance(given, dict) else {"keys": given})
        if "keys" in table:
            table["keys"] = [
                _written(key, f"SIM_{name.upper()}_{number}", secrets)
                for number, key in enumerate(table["keys"], 1)
            ]
        providers[name] = table
    config = home / "config.toml"
    lines = (f"{name}={value}\n" for name, value in secrets.items())
    # A running pool follows a rename at once, and never an empty file.
    write_atomically(home / "credentials.env", "".join(lines) or "\n")
    write_atomically(config, tomlkit.dumps({**settings, "providers": providers}))
    return config


def _written(given, variable, secrets):
    """The entry for `config.toml`. What must not stand there is added to `secrets`."""
    fields = entry(given) if isinstance(given, Key) else dict(given)
    if key := fields.pop("key", None):
        secrets[fields.setdefault("api_key_env", variable)] = key.secret
        if key.endpoint:
            secrets[fields.setdefault("endpoint_env", f"{variable}_ENDPOINT")] = key.endpoint
    written = tomlkit.inline_table()
    written.update(fields)
    return written


def saved_settings(home):
    return tomllib.loads((home / "config.toml").read_text("utf-8"))
