import pytest

from searchpool.config.keys import add_key, remove_key, update_key

LIST = """provider_priority = [  # order
  # cheap
  "Tavily",  # mine
  "felo", "exa"  # the team's "#1"
  # more to come
]  # end
hedge = true
"""


def changed(files, text, path, value):
    files.write(text)
    with files.edit() as draft:
        draft.set(path, value)
    return files.config.read_text("utf-8")


def test_comments_follow_their_items_and_outlive_them(files):
    assert changed(files, LIST, "provider_priority", ["exa", "brave", "tavily"]) == (
        'provider_priority = [  # order\n  "exa",  # the team\'s "#1"\n  "brave",\n  # cheap\n'
        '  "tavily",  # mine\n  # more to come\n]  # end\nhedge = true\n'
    )
    assert changed(files, LIST, "provider_priority", ["exa"]).count("#") == LIST.count("#")


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("hedge = false  # why\ncooldown_ms = 1\n", "hedge", None, "# why\ncooldown_ms = 1\n"),
        ("[server]\n  port = 1 # why", "server.port", None, "[server]\n  # why"),
        ("server.port = 1 # why\n", "server.port", None, "# why\n"),
        ("server = {port = 1} # why\n", "server.port", None, "server = {} # why\n"),
        (
            LIST,
            "provider_priority",
            None,
            '# order\n# cheap\n# mine\n# the team\'s "#1"\n# more to come\n# end\nhedge = true\n',
        ),
        (
            '[providers.exa]\ninclude_domains = [\n"a.org", # one\n] # two\n',
            "providers.exa.include_domains",
            "off",
            '[providers.exa]\ninclude_domains = "off" # one # two\n',
        ),
    ],
)
def test_comments_outlive_their_value(files, before, path, value, after):
    assert changed(files, before, path, value) == after


DOUBAO = "# Doubao\n# 豆包\n[providers.doubao]  # mine\nenabled = false\n"
EXA = "[providers.exa]\nenabled = true\n"
TIER = "[[providers.exa.keys]]\nanonymous = true\n"
PROXY = 'proxy = "off"\n'


@pytest.mark.parametrize(
    ("before", "path", "after"),
    [
        (f"{EXA}\n{DOUBAO}", "providers.exa.proxy", f"{EXA}{PROXY}\n{DOUBAO}"),
        (EXA + DOUBAO, "providers.exa.proxy", EXA + PROXY + DOUBAO),
        (f"{EXA}\n# ---\n\n{DOUBAO}", "providers.exa.proxy", f"{EXA}{PROXY}\n# ---\n\n{DOUBAO}"),
        (f"{EXA}# rpm\n\n{DOUBAO}", "providers.exa.proxy", f"{EXA}# rpm\n{PROXY}\n{DOUBAO}"),
        (f"{EXA}\n# [server]", "providers.exa.proxy", f"{EXA}{PROXY}\n# [server]"),
        (DOUBAO, "proxy", f"{PROXY}\n{DOUBAO}"),
        (f"# Mine\n\n{DOUBAO}", "proxy", f"# Mine\n{PROXY}\n{DOUBAO}"),
        (f"# Free\n{TIER}", "providers.exa.proxy", f"[providers.exa]\n{PROXY}# Free\n{TIER}"),
        ("# Mine\n", "proxy", f"# Mine\n{PROXY}"),
        (
            f"{EXA}\n# The gateway\n[server]\n",
            "providers.brave.proxy",
            f"{EXA}\n[providers.brave]\n{PROXY}\n# The gateway\n[server]\n",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_new_value_or_table_leaves_a_comment_above_its_table(files, before, path, after, newline):
    assert changed(files, before.replace("\n", newline), path, "off") == after


def test_keys_come_change_and_go_above_the_next_tables_comment(files):
    first = '[[providers.exa.keys]]\napi_key_env = "A"\n'
    second = '[[providers.exa.keys]]\napi_key_env = "EXA_API_KEY"\n'
    files.write(f"# Exa\n{first}\n{DOUBAO}", "A=one\n")
    with files.edit() as draft:
        update_key(draft, "A", fields={"rpm": 5})
        add_key(draft, "exa", secret="two")
    assert files.config.read_text("utf-8") == f"# Exa\n{first}rpm = 5\n\n{second}\n{DOUBAO}"
    with files.edit() as draft:
        remove_key(draft, "A")
        remove_key(draft, "EXA_API_KEY")
    text = files.config.read_text("utf-8")
    assert text.endswith(f"\n\n{DOUBAO}")
    assert "# Exa" in text


def test_a_header_inside_a_text_is_only_text(files):
    remark = "\n# Notes\n[draft]\n"
    before = f"{TIER}remark = '''{remark}'''\n"
    assert changed(files, before, "proxy", "off") == f"{PROXY}\n{before}"
