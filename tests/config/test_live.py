import pytest

from searchpool.config import live as live_module
from searchpool.config.live import LiveConfig
from searchpool.config.schema import Config
from searchpool.errors import ConfigError


@pytest.fixture
def settled(monkeypatch):
    """Files count as old, so that their stamps alone are trusted."""
    monkeypatch.setattr(live_module, "_SETTLE_NS", -1)


def test_the_snapshot_is_the_same_object_until_something_relevant_changes(files, monkeypatch):
    files.write('providers.tavily.keys = [{ api_key_env = "MINE" }]')
    live = LiveConfig(files.home)
    first = live.current()
    monkeypatch.setenv("UNRELATED", "1")
    files.config.touch()
    assert live.current() is first


@pytest.mark.usefixtures("settled")
@pytest.mark.parametrize("name", ["MINE", "EXA_API_KEY_NEW", "no_proxy", "DOUBAO_SEARCH_EDITION"])
def test_a_relevant_variable_is_seen_at_once(files, monkeypatch, name):
    files.write('providers.tavily.keys = [{ api_key_env = "MINE" }]', "DOUBAO_SEARCH_API_KEY=k")
    live = LiveConfig(files.home)
    first = live.current()
    monkeypatch.setenv(name, "global")
    assert live.current() is not first


@pytest.mark.usefixtures("settled")
def test_settled_files_are_read_again_only_when_they_change(files, monkeypatch):
    live = files.write("allowed_fails = 1").live()
    live.current()
    with monkeypatch.context() as patch:
        patch.delattr(live_module, "read_bytes")
        assert live.current().config.allowed_fails == 1
    files.write("allowed_fails = 22")
    assert live.current().config.allowed_fails == 22
    files.config.unlink()
    assert live.current().config.allowed_fails == 3


def test_an_edit_within_one_tick_of_the_file_systems_clock_is_seen(files, monkeypatch):
    monkeypatch.setattr(live_module, "_stamp", lambda path: (1, 1, 17, 1))
    monkeypatch.setattr(live_module.time, "time_ns", lambda: 1)
    live = files.write("allowed_fails = 1").live()
    assert live.current().config.allowed_fails == 1
    files.write("allowed_fails = 2")
    monkeypatch.setattr(live_module.time, "time_ns", lambda: 3 * 10**9)
    assert live.current().config.allowed_fails == 2


@pytest.mark.parametrize("edit", [{"config": "hedge ="}, {"credentials": "just-a-key"}])
def test_a_broken_edit_keeps_the_last_good_snapshot_and_warns_once(files, caplog, edit):
    live = files.write("", "").live()
    good = live.current()
    files.replace(**edit)
    assert live.current() is live.current() is good
    assert str(files.home.config_dir) in live.problem
    assert [live.problem in record.getMessage() for record in caplog.records] == [True]
    files.replace("", "EXA_API_KEY=k")
    assert (live.current().keyless, live.problem) == (False, None)


@pytest.mark.usefixtures("settled")
def test_with_no_good_snapshot_each_call_raises(files):
    live = files.write("hedge = 7").live()
    for _ in range(2):
        with pytest.raises(ConfigError, match="hedge"):
            live.current()


def test_a_given_config_replaces_the_file_but_not_the_credentials(files):
    files.write("not toml", "EXA_API_KEY=k")
    snapshot = LiveConfig(files.home, Config(hedge=False), {}).current()
    assert (snapshot.config.hedge, snapshot.keyless) == (False, False)
