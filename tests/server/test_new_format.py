"""A format only translates. Tokens, caps, pinning and errors come with no code of its own."""

import pytest

from searchpool.server import app, formats
from searchpool.server.formats.base import Format
from tests.simulators import faults
from tests.support.sim import write_home


class Terse(Format):
    def credentials(self, fields):
        return fields.get("pass")


TERSE = Terse(lambda error: {"oops": error.reason})


@TERSE.route("/terse/find", "POST")
async def search(call):
    result = await call.search({"query": call.fields.get("words")})
    return {"by": result.provider}


@pytest.fixture
def served(sim, home, gateway, monkeypatch):
    monkeypatch.setattr(app, "FORMATS", [*formats.FORMATS, TERSE])
    keys = {"tavily": [sim.tavily.add_key()], "exa": [sim.exa.add_key()]}
    write_home(home, sim, **keys, server={"require_token": True})
    return gateway()


def test_it_is_guarded_capped_and_refused_in_its_own_form(served, sim):
    def find(path="/terse/find", headers=None, **fields):
        reply = served.http.post(path, json={"words": "tides"} | fields, headers=headers)
        return reply.status_code, reply.json()

    token = {"pass": served.service.tokens.create("ana", monthly_budget=2)}
    assert find() == (401, {"oops": "request"})
    assert find(headers={"Origin": "https://other.example"}, **token) == (403, {"oops": "request"})
    assert find(words="", **token) == (400, {"oops": "request"})
    sim.exa.fail(faults.server_error(), times=1)
    assert find("/p/exa/terse/find", **token) == (502, {"oops": "outage"})
    assert find("/p/exa/terse/find", **token) == (200, {"by": "exa"})
    assert find(**token) == (200, {"by": "tavily"})
    assert find(**token) == (429, {"oops": "quota"})
