"""What `connect dsh` does to DSH's files. test_turns.py shows that DSH agrees."""

import json
import re
import shutil
import sysconfig

import pytest

from searchpool.cli.app import run
from searchpool.hosts.dsh import BUNDLE, compose, patch_in, profile_layers
from tests.support.cli import in_terminal

PATCH = "cordis.patch.yml"
PROFILE_PATCH = f"profiles/web/{PATCH}"
OWN_ROWS = """\
# My rows
- id: hmr
  disabled: !!js '!ctx.get(''profileContext'')'  # 不要改
- id: web
  config:
    searchProvider: exa  # for now
    fetchProvider: mine
- insert:
  - id: notes
    name: ./notes.js
"""
OLD_ROWS = """\
- insert:
  - id: web-search-pool
    name: dsh-web-search-pool
    config:
      providers:
        tavily:
          keys:
          - {apiKeyEnv: TAVILY_API_KEY_1}
  - id: my-doubao
    name: /plugins/dsh-web-search-doubao/lib/index.js
"""


@pytest.fixture
def command(dsh, capsys):
    def command(verb, *flags, code=0):
        assert run([verb, "dsh", *flags]) == code
        return "".join(capsys.readouterr())

    return command


def rows(dsh):
    layers = profile_layers(dsh.path).get("web", [])
    return compose([*layers, patch_in(dsh.path)])


@pytest.fixture
def doctor(pool, capsys):
    """What `searchpool doctor` says of DSH, as `level: message` lines."""
    pool()

    def findings():
        run(["doctor", "--json"])
        checks = json.loads(capsys.readouterr().out)["checks"]
        return "\n".join(f"{c['level']}: {c['message']}" for c in checks if c["subject"] == "hosts")

    return findings


@pytest.mark.parametrize(
    "files",
    [
        {},
        {PATCH: "# Nothing yet\n[]\n"},
        {PATCH: OWN_ROWS},
        {PATCH: "\ufeff" + OWN_ROWS.replace("\n", "\r\n")},
        {PATCH: OLD_ROWS},
        {PROFILE_PATCH: OLD_ROWS + "- id: web\n  config: {searchProvider: doubao}\n"},
        {PROFILE_PATCH: "- id: web\n  config:\n    fetchProvider: !!js process.env.FETCH\n"},
    ],
)
def test_connect_can_be_previewed_repeated_and_undone(dsh, doctor, command, files):
    for name, text in files.items():
        dsh.write(name, text)
    original = dsh.contents()
    command("connect", "--dry-run")
    assert dsh.contents() == original

    command("connect")
    assert rows(dsh)["web"].settings["searchProvider"] == "search-pool"
    assert doctor() == "ok: DeepSeek Harness is connected."
    connected = dsh.contents()
    command("connect")
    assert dsh.contents() == connected

    command("disconnect")
    assert dsh.contents() == original


def test_the_users_rows_and_comments_stay(dsh, command):
    dsh.write(PATCH, OWN_ROWS)
    command("connect")
    assert rows(dsh)["web"].config == {"searchProvider": "search-pool", "fetchProvider": "mine"}
    kept = [line for line in OWN_ROWS.splitlines() if "exa" not in line]
    assert [line for line in dsh.read(PATCH).splitlines() if line in kept][: len(kept)] == kept


def test_rows_added_while_connected_outlive_disconnect(dsh, command):
    command("connect")
    later = "  - id: notes\n    name: ./notes.js\n- id: hmr\n  disabled: true\n"
    dsh.write(PATCH, dsh.read(PATCH) + later)
    command("connect")
    command("disconnect")
    assert patch_in(dsh.path).data == [
        {"insert": [{"id": "notes", "name": "./notes.js"}]},
        {"id": "hmr", "disabled": True},
    ]


def test_old_plugins_are_disabled_until_disconnect_even_if_dsh_edits_the_file(dsh, command):
    dsh.write(PROFILE_PATCH, OLD_ROWS)
    command("connect")
    assert [rows(dsh)[row].disabled for row in ("web-search-pool", "my-doubao")] == [True, True]
    theme = "- id: ui-theme\n  config: {preference: dark}\n"
    dsh.write(PROFILE_PATCH, dsh.read(PROFILE_PATCH) + theme)
    command("disconnect")
    assert dsh.read(PROFILE_PATCH) == OLD_ROWS + theme


def test_an_old_plugin_that_was_removed_since_is_no_longer_disabled(dsh, command):
    dsh.write(PROFILE_PATCH, OLD_ROWS)
    command("connect")
    dsh.write(PROFILE_PATCH, dsh.read(PROFILE_PATCH).removeprefix(OLD_ROWS))
    command("connect")
    assert patch_in(dsh.path / "profiles/web").data == []


def test_connect_offers_the_import_while_there_is_something_to_import(dsh, home, command):
    assert "import dsh" not in command("connect")
    dsh.write(PROFILE_PATCH, OLD_ROWS)
    dsh.write(".credentials.yaml", "TAVILY_API_KEY_1: tvly-one")
    assert "searchpool import dsh" in command("connect")

    accepted = in_terminal("connect", "dsh", answers=[("Import the keys", "y")])
    assert "Imported the Tavily key TAVILY_API_KEY_1" in accepted.text
    assert "TAVILY_API_KEY_1=tvly-one" in (home / "credentials.env").read_text()
    assert "import dsh" not in command("connect")


@pytest.mark.parametrize("file", [PATCH, PROFILE_PATCH])
@pytest.mark.parametrize("text", ["- id: [web", "web: {}", "- web", "- id: a\n\tconfig: 1"])
def test_a_patch_that_cannot_be_read_is_named_and_nothing_is_written(dsh, command, file, text):
    path = dsh.write(file, text)
    original = dsh.contents()
    assert str(path) in command("connect", code=2)
    assert dsh.contents() == original


@pytest.mark.parametrize(
    ("file", "addition", "words"),
    [
        (PATCH, "- id: web\n  config: {searchProvider: exa}\n", "problem: .*displaces"),
        (PROFILE_PATCH, "- id: web\n  config: {searchProvider: exa}\n", "warning: .*outranks"),
        (PROFILE_PATCH, OLD_ROWS, "problem: .*web-search-pool is enabled"),
        ("profiles/.searchpool/index.js", "// An older version\n", "does not hold.*connect dsh"),
    ],
)
def test_doctor_finds_a_later_change(dsh, doctor, command, file, addition, words):
    command("connect")
    dsh.write(file, (dsh.read(file) if (dsh.path / file).exists() else "") + addition)
    assert re.search(words, doctor())
    command("connect")
    assert rows(dsh)["web"].settings == {
        "searchProvider": "search-pool",
        "fetchProvider": "search-pool",
    }


def test_the_switch_is_reported_while_off_and_goes_with_disconnect(dsh, doctor, command):
    command("connect")
    dsh.write("searchpool-switch", "off\n")
    assert "switched off" in command("connect")
    assert doctor().startswith("warning: dsh: The pool is switched off")
    command("disconnect")
    assert dsh.contents() == {}


@pytest.fixture
def added(dsh, monkeypatch):
    """What `dsh plugin --profile web add` leaves, with `searchpool` on the path."""
    manifest = {"dsh": {"profile": {"bundles": ["dsh-searchpool"]}}}
    dsh.write("profiles/web/package.json", json.dumps(manifest))
    shutil.copytree(BUNDLE, dsh.path / "profiles/web/node_modules/dsh-searchpool")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"))


@pytest.mark.usefixtures("added")
@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        (PROFILE_PATCH, "", "^ok: DeepSeek Harness is connected.$"),
        (f"profiles/other/{PATCH}", OWN_ROWS + OLD_ROWS, "^ok: "),
        (PROFILE_PATCH, OWN_ROWS, "^problem: .*displaces"),
        (PROFILE_PATCH, OLD_ROWS, "^problem: .*web-search-pool is enabled"),
        ("profiles/web/node_modules/dsh-searchpool/index.js", "// Older", "^warning: .*version"),
    ],
)
def test_doctor_checks_a_plugin_that_dsh_installed(dsh, doctor, file, text, words):
    dsh.write(file, text)
    assert re.search(words, doctor())


@pytest.mark.usefixtures("added")
def test_a_plugin_that_dsh_installed_needs_the_command_on_the_path(
    doctor, command, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert re.search("^problem: .*PATH", doctor())
    command("connect")
    assert doctor() == "ok: DeepSeek Harness is connected."


def test_doctor_leaves_a_dsh_without_our_plugin_alone(dsh, doctor):
    dsh.write("profiles/web/package.json", "{")
    dsh.write(PATCH, OLD_ROWS)
    assert doctor() == ""
