"""Files as people save them give the clean file's result, or a message that names the cause."""

import pytest

from searchpool.config.files import MAX_FILE_BYTES
from searchpool.config.keys import add_key
from searchpool.errors import ConfigError

CONFIG = '# 设置\nhedge = false\n[providers.exa]\nkeys = [{ api_key_env = "A", remark = "团队" }]\n'
CREDENTIALS = "# 密钥\nA=k1\n"
SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "indented": lambda text: text.replace("\n", " \n\n\t"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_an_editors_habits_change_nothing(files, save):
    files.write(save(CONFIG), save(CREDENTIALS))
    with files.edit() as draft:
        add_key(draft, "exa", secret="k2")
    assert files.secrets() == {"A": "k1", "EXA_API_KEY": "k2"}
    assert files.snapshot().setups["exa"].keys[0].entry.remark == "团队"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "gb18030", "gbk"])
def test_what_windows_saves_is_read_and_an_edit_leaves_utf_8(files, encoding):
    mark = "" if encoding == "gbk" else "\ufeff"
    files.write("", "")
    files.config.write_bytes((mark + CONFIG).encode(encoding))
    files.credentials.write_bytes((mark + CREDENTIALS).encode(encoding))
    assert files.secrets() == {"A": "k1"}
    with files.edit() as draft:
        add_key(draft, "exa", secret="k2")
    assert files.secrets() == {"A": "k1", "EXA_API_KEY": "k2"}
    assert files.config.read_text("utf-8").startswith("# 设置\n")


@pytest.mark.parametrize(
    "line",
    [
        "export A=k1",
        "A = k1 # mine",
        'A=" k1 "',
        "A='k1\n'",
        "A=“k1”",
        "A=\u00a0k1\u200b",
        "A=k1;",
        "B=2\rA=k1\r",
        "A=\nA=k1\nA=k1",
    ],
)
def test_a_variable_may_be_typed_in_many_ways(files, line):
    assert files.write(CONFIG, line).secrets() == {"A": "k1"}


@pytest.mark.parametrize("line", ["MARKER", "B: MARKER", 'B="MARKER', "$env:B=MARKER", "A=MARKER"])
def test_an_unclear_line_is_numbered_but_not_shown(files, line):
    with pytest.raises(ConfigError, match=r"credentials.env, line 4: ") as refusal:
        files.write(CONFIG, f"{CREDENTIALS}\n{line}\n").snapshot()
    assert "MARKER" not in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param("# café au lait".encode("latin-1"), "Save it again as UTF-8", id="latin-1"),
        pytest.param("proxy = “MARKER”".encode(), "line 1.*ASCII quotes", id="curly quotes"),
        pytest.param("hedge =\u00a0true".encode(), "line 1.*spaces", id="hard space"),
        pytest.param(b"```toml\nhedge = true\n```", "line 1", id="fence"),
        pytest.param(b"hedge = true\nhedge = false\n", "line 2.*once", id="twice"),
        pytest.param(b"a = " + b"[" * 100_000, "not valid TOML", id="deep"),
        pytest.param(b"#" * (MAX_FILE_BYTES + 1), "at most 2 MiB", id="huge"),
    ],
)
def test_an_unreadable_config_is_explained_and_left_alone(files, data, cause):
    files.config.write_bytes(data)
    with pytest.raises(ConfigError, match=f"config.toml .*{cause}") as refusal:
        files.snapshot()
    assert "MARKER" not in str(refusal.value)
    with pytest.raises(ConfigError, match=cause), files.edit() as draft:
        draft.set("hedge", False)
    assert files.config.read_bytes() == data


def test_a_folder_in_the_files_place_is_explained(files):
    files.config.mkdir()
    with pytest.raises(ConfigError, match=r"Cannot read .*config.toml"):
        files.snapshot()
