import pytest

from searchpool.cli.app import run
from tests.support.programs import free_port
from tests.support.sim import DEFAULT_ACCESS, write_home

HOST_FOLDERS = (
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "KIMI_CODE_HOME",
    "HERMES_HOME",
)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """The user's home folder."""
    folder = tmp_path / "Li Na's 家"
    folder.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in HOST_FOLDERS:
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def command(capsys):
    """Runs `searchpool ARGUMENTS`, checks its exit code and returns all that it printed."""

    def searchpool(*arguments, code=0):
        actual = run(arguments)
        printed = "".join(capsys.readouterr())
        assert actual == code, printed
        return printed

    return searchpool


@pytest.fixture
def set_up(home, sim):
    """`write_home`, with the gateway on a free port, which it returns."""

    def write(folder=home, **settings):
        port = free_port()
        write_home(folder, sim, server={"port": port, **DEFAULT_ACCESS}, **settings)
        return port

    return write
