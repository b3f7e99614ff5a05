import json
import os
import stat

import pytest

from searchpool.config.home import Home
from searchpool.errors import ConfigError
from searchpool.hosts import Context, Copy, Edit, Host
from searchpool.hosts.connect import plan_connect, plan_disconnect
from searchpool.hosts.syntax import ABSENT, Json
from tests.hosts.files import save, text, tree

ORIGINAL = '{\n  // mine\n  "key": "SECRET",\n  "old": 1,\n  "theme": "dark"\n}\n'

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs modes and symlinks")


class Agent(Host):
    name = title = "agent"
    syntax = Json()

    def __init__(self, user, home):
        self.context = Context(Home(home, home))
        self.record = home / "connected-agent.json"
        self.file = user / ".agent/settings.json"
        self.plugin = user / ".agent/plugins/ours/index.js"
        settings = {("key",): "ours", ("old",): ABSENT, ("servers", "ours"): {"command": "x"}}
        self.changes = [Copy(self.plugin, "code"), Edit(self.file, settings, ("servers", "ours"))]

    def plan(self, context):
        return self.changes

    def connect(self):
        plan = plan_connect(self, self.context)
        plan.apply()
        return list(plan.describe(done=True))

    def disconnect(self):
        plan_disconnect(self, self.context).apply()

    def edit(self, old, new):
        assert old in text(self.file)
        save(self.file, text(self.file).replace(old, new))


@pytest.fixture
def agent(user, home):
    return Agent(user, home)


def test_the_changes_are_named_without_their_values(agent):
    save(agent.file, ORIGINAL)
    assert agent.connect() == [
        f"Created {agent.plugin}",
        f"Changed {agent.file}",
        "  replace key",
        "  remove old",
        "  add servers.ours",
    ]


@pytest.mark.parametrize("original", [None, "", ORIGINAL, '\ufeff{"old":1,\r\n"key":2}'])
def test_after_any_number_of_connects_the_original_bytes_come_back(agent, user, original):
    if original is not None:
        save(agent.file, original)
    before = tree(user)
    agent.connect()
    connected = tree(user)
    assert agent.connect() == []
    assert tree(user) == connected != before
    agent.disconnect()
    assert tree(user) == before
    assert not agent.record.exists()


@pytest.mark.parametrize("again", [False, True])
def test_edits_made_since_stay_and_replaced_values_return(agent, again):
    save(agent.file, ORIGINAL)
    agent.connect()
    agent.edit('"dark"', '"light" /* new */')
    if again:
        assert agent.connect() == []
    agent.disconnect()
    assert Json().parse(text(agent.file)) == {"key": "SECRET", "old": 1, "theme": "light"}
    assert "// mine" in text(agent.file)
    assert "/* new */" in text(agent.file)


def test_a_value_that_the_user_has_chosen_since_stays_but_our_entry_goes(agent):
    agent.connect()
    agent.edit('"key": "ours"', '"key": "theirs"')
    agent.edit('"command": "x"', '"command": "y"')
    agent.disconnect()
    assert json.loads(text(agent.file)) == {"key": "theirs"}


def test_a_file_of_our_making_goes_even_if_it_was_reformatted(agent, user):
    agent.connect()
    save(agent.file, json.dumps(json.loads(text(agent.file))))
    agent.disconnect()
    assert tree(user) == {}


def test_a_file_deleted_since_is_not_brought_back(agent):
    save(agent.file, ORIGINAL)
    agent.connect()
    agent.file.unlink()
    agent.disconnect()
    assert not agent.file.exists()


def test_a_folder_of_our_making_stays_once_it_holds_the_users_files(agent, user):
    agent.connect()
    theirs = save(user / ".agent/history", "x")
    agent.disconnect()
    assert set(tree(user)) == {theirs, theirs.parent}


def test_what_an_earlier_connect_wrote_goes_when_it_is_no_longer_planned(agent):
    save(agent.file, ORIGINAL)
    agent.connect()
    agent.changes = [Edit(agent.file, {("key",): "newer"})]
    agent.connect()
    assert text(agent.file) == ORIGINAL.replace("SECRET", "newer")
    assert not agent.plugin.parent.exists()


@pytest.mark.parametrize("content", ['{"key": ', "{}".encode("utf-16")])
def test_a_file_that_cannot_be_parsed_stops_every_write(agent, tmp_path, content):
    save(agent.file, content)
    before = tree(tmp_path)
    with pytest.raises(ConfigError, match=r"settings\.json"):
        agent.connect()
    assert tree(tmp_path) == before


def test_a_file_broken_since_can_be_disconnected_once_it_is_mended(agent):
    save(agent.file, ORIGINAL)
    agent.connect()
    agent.edit('"dark"', "dark")
    with pytest.raises(ConfigError, match="line 4"):
        agent.disconnect()
    agent.edit("dark", '"dark"')
    agent.disconnect()
    assert text(agent.file) == ORIGINAL


def test_when_one_write_fails_the_others_are_taken_back(agent, user):
    plan = plan_connect(agent, agent.context)
    save(agent.file, ORIGINAL)
    before = tree(user)
    with pytest.raises(ConfigError, match="another program"):
        plan.apply()
    assert tree(user) == before
    assert not agent.record.exists()


@posix_only
def test_the_record_is_private_and_the_users_file_keeps_its_mode_and_link(agent, user):
    target = save(user / "dotfiles/settings.json", ORIGINAL)
    target.chmod(0o644)
    agent.file.parent.mkdir()
    agent.file.symlink_to(target)
    agent.connect()
    assert "ours" in text(target)
    assert stat.S_IMODE(agent.record.stat().st_mode) == 0o600
    agent.disconnect()
    assert agent.file.is_symlink()
    assert (text(target), stat.S_IMODE(target.stat().st_mode)) == (ORIGINAL, 0o644)


def test_a_record_of_the_first_version_can_always_be_undone(agent):
    touched = {"path": str(agent.file), "before": '{"a": 1}', "after": '{"a": 2}'}
    touched |= {"settings": [["a"]], "owned": []}
    save(
        agent.record,
        json.dumps({"version": 1, "provider": None, "files": [touched], "folders": []}),
    )
    save(agent.file, '{"a": 2, "b": 3}')
    agent.disconnect()
    assert text(agent.file) == '{"a": 1, "b": 3}'


def test_a_record_of_a_later_version_is_refused(agent):
    save(agent.record, '{"version": 2}')
    with pytest.raises(ConfigError, match="newer searchpool"):
        agent.disconnect()


def test_a_file_near_the_size_limit_can_be_disconnected(agent, monkeypatch):
    """The record holds the file twice."""
    monkeypatch.setattr("searchpool.hosts.syntax.MAX_BYTES", 4000)
    save(agent.file, original := json.dumps({"history": "x" * 3000}))
    agent.connect()
    agent.disconnect()
    assert text(agent.file) == original
