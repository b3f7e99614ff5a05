"""`/admin/requests`, as real gateways fill it."""

import httpx
import pytest

from tests.simulators import faults
from tests.support.gateway import bearer, eventually
from tests.support.sim import write_home


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_the_failures_of_workers_are_read_by_another_gateway(
    store, request, home, sim, serve, gateway
):
    shared = {"state_url": request.getfixturevalue("redis_server").url} if store == "redis" else {}
    write_home(home, sim, exa=[sim.exa.add_key()], server={"require_token": True}, **shared)
    reader, workers = gateway(), serve("--workers", "2")
    created = reader.admin.post("/admin/tokens/create", json={"name": "ann", "monthly_budget": 1})
    ann = bearer(created.json()["token"])

    def search(headers, **fields):
        body, url = {"query": "private words", **fields}, f"{workers.url}/v1/search"
        return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=90).status_code

    sim.exa.fail(faults.server_error(), times=1)
    asked = [search(ann), search(ann), search(ann), search(ann, max_results="private words")]
    assert [*asked, search({})] == [502, 200, 429, 400, 401]

    def log():
        return reader.admin.get("/admin/requests").json()

    eventually(lambda: log()["total"] == 5)
    rows = log()["requests"][::-1]
    assert [(row["client"], row["outcome"], row.get("status"), row["calls"]) for row in rows] == [
        ("ann", "failed", 502, 1),
        ("ann", "answered", None, 1),
        ("ann", "capped", 429, 0),
        ("ann", "failed", 400, 0),
        ("", "failed", 401, 0),
    ]
    assert rows[3]["message"].startswith("max_results: Input should be")
    assert "private" not in str(log())


def test_a_wrong_filter_is_named(start):
    admin = start()
    for name, value in ("since", "today"), ("until", "9" * 400), ("limit", "-1"), ("outcome", "x"):
        assert admin.get(f"requests?{name}={value}", 400)["error"]["message"].startswith(name)
