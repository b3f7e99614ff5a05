from tests.simulators import faults
from tests.support.sim import entry


def test_status_says_why_search_is_not_working(start, sim):
    key = sim.exa.add_key()
    admin = start(exa=[key])
    assert admin.get("status")["working"]

    key.spend()
    admin.served.search()

    status = admin.get("status")
    assert (status["working"], status["reason"]) == (False, "quota")
    assert "searchpool keys add" in status["problem"]


def test_a_refresh_brings_figures_or_a_diagnostic(start, sim):
    good, bad = sim.tavily.add_key(credits=1000), sim.tavily.add_key()
    good.spend(400)
    bad.fail(faults.server_error(), on="usage")
    admin = start(tavily=[good, bad])

    first, second = admin.post("usage/refresh")["providers"][0]["keys"]

    assert (first["quota"]["used"], first["quota"]["left"]) == (400, 600)
    assert second["usage_problem"].startswith("USAGE_QUERY_FAILED")


def test_attempts_and_history_count_what_happened(start, sim):
    sim.tavily.fail(faults.server_error())
    admin = start(tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])
    for _ in range(2):
        admin.served.search("a private question")
    admin.get("status")

    history = admin.get("history?hours=1")
    attempts = admin.get("requests?outcome=recovered")["requests"][0]["attempts"]

    assert [(a["provider"], a["code"]) for a in attempts] == [("tavily", "ERROR"), ("exa", "OK")]
    assert "private" not in str(attempts)
    totals = {name: sum(counts) for name, counts in history["searches"].items()}
    assert totals == {"answered": 1, "cached": 1, "failed": 0}
    assert sum(history["providers"]["tavily"]["failed"]) == 1
    assert (history["step"], len(history["providers"]["exa"]["ok"])) == (60, 60)


def test_history_covers_a_day_at_most(start):
    admin = start()
    for hours in ("0", "25", "1.5", "many"):
        assert "1 to 24" in admin.get(f"history?hours={hours}", 400)["error"]["message"]


def test_a_trial_puts_the_attempts_in_order_of_time(start, sim):
    sim.tavily.latency = 0.05
    sim.tavily.fail(faults.server_error())
    admin = start(tavily=[sim.tavily.add_key()], exa=[sim.exa.add_key()])

    trial = admin.post("search", query="tides")

    first, second = trial["attempts"]
    assert (first["code"], second["code"], second["hedge"]) == ("ERROR", "OK", False)
    assert 50 <= second["start_ms"] <= trial["ms"]
    assert trial["result"]["provider"] == "exa"


def test_a_trial_says_when_the_language_chose_the_provider(start, sim):
    keys = {"tavily": [sim.tavily.add_key()], "doubao": [sim.doubao.add_key()]}
    admin = start(language_priority={"zh": ["doubao"]}, **keys)
    routed = admin.post("search", query="潮汐的成因")["routed"]
    assert routed == {"language": "zh", "providers": ["doubao"]}
    assert admin.post("search", query="tides")["routed"] is None


def test_a_failed_trial_still_has_its_attempts(start, sim):
    key = sim.exa.add_key()
    key.revoke()
    sim.exa.latency = 0.05
    admin = start(exa=[entry(key, id="old"), {"api_key": "unknown", "id": "wrong"}])

    trial = admin.post("search", query="tides")

    first, second = trial["attempts"]
    assert trial["error"]["reason"] == "bad_key"
    assert {first["key_id"], second["key_id"]} == {"old", "wrong"}
    assert second["start_ms"] >= 50
    assert not second["hedge"]
