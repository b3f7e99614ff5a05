"""No text lacks its Chinese, and no Chinese outlives its text."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import searchpool
from searchpool import SearchError, SyncSearchPool
from searchpool.config.files import write_atomically
from searchpool.english import SENTENCES
from tests.dashboard import steps
from tests.simulators import faults
from tests.support.programs import NOBODY_LISTENS

SOURCE = Path(searchpool.__file__).parent
STATIC = SOURCE / "server/dashboard/static"
SCRIPTS = "".join(f.read_text("utf-8") for f in STATIC.rglob("*.js") if f.parent.name != "zh")
BLANK = re.compile(r"\{\w+\}")

# A new provider needs nothing from the page: it is shown in English until it is listed here.
TRANSLATED = {
    *("tavily", "exa", "doubao", "cloudsway", "searxng", "brave", "serper", "zhipu", "bocha"),
    *("perplexity", "parallel", "firecrawl", "jina", "linkup", "keenable", "searchpool"),
}

FORM_TEXTS = """async (fields) => {
    const { settingLabel } = await import("/dashboard/core/words.js");
    const { choiceText, fieldType } = await import("/dashboard/parts/field-types.js");
    return fields.flatMap(([name, schema]) => [
        settingLabel(name, schema),
        schema.description,
        ...fieldType(name, schema).choices.map(choiceText),
    ]);
}"""
TRANSLATE = """async ([replies, sentences]) => {
    const { learn, setLanguage, translate } = await import("/dashboard/core/i18n.js");
    for (const reply of replies) learn(reply.messages);
    setLanguage("zh");
    return sentences.map(translate);
}"""


@pytest.fixture
def served(start):
    return start()


def chinese(page, *names):
    texts = {}
    for name in names:
        texts |= page.evaluate(
            "async (n) => (await import(`/dashboard/zh/${n}.js`))[n.toUpperCase()]", name
        )
    return texts


def test_every_text_of_the_page_and_its_forms(start, page):
    address = {"base_url": "http://127.0.0.1:9", "request": {"q": "{query}"}, "results": "@"}
    own = {"wiki": {"kind": "json"} | address, "tools": {"kind": "mcp", "tool": "find"} | address}
    admin = start(own=own).admin
    catalog = admin.get("/admin/catalog").json()
    providers = [provider for provider in catalog["providers"] if provider["name"] in TRANSLATED]
    providers += admin.get("/admin/settings").json()["own_providers"]
    tables = [catalog["settings"], catalog["server"], catalog["direct"], catalog["key"]]
    tables += [provider["fields"] for provider in providers]
    texts = {
        *re.findall(r'\bt\("([^"]+)"', SCRIPTS),
        *page.evaluate(FORM_TEXTS, [field for table in tables for field in table.items()]),
        *filter(None, (p[name] for p in providers for name in ("key_hint", "free_plan_offer"))),
    }
    # Zhipu's engines and HTTP's methods are names.
    texts = {text for text in texts if not text.startswith(("search", "GET", "POST"))}
    known = chinese(page, "page", "settings", "providers")

    assert texts - known.keys() == set()
    titles = {provider["title"] for provider in providers}
    assert {text for text in known.keys() - texts - titles if f'"{text}"' not in SCRIPTS} == set()
    for english, text in known.items():
        assert set(BLANK.findall(text)) == set(BLANK.findall(english)), english


def test_every_message_has_its_chinese_with_the_same_blanks(served, page):
    def blanks(sentence):
        return set(re.findall(r"\{(\w+)", sentence))

    known = chinese(page, "messages")
    assert known.keys() == SENTENCES.keys()
    for code, text in known.items():
        # On the page, there is no command to name.
        unused = {"provider"} if code.endswith("secret_missing") else set()
        assert blanks(text) == blanks(SENTENCES[code]) - unused, code


def test_a_newcomers_slips_are_explained_in_chinese(served, page, home):
    write_atomically(home / "credentials.env", "TAVILY_KEY=tvly-unused\n")
    replies = [served.admin.get("/admin/status").json()]
    sentences = [*replies[0]["warnings"]]
    for path, body in (
        ("keys/add", {"provider": "tavily", "secret": "tvly-****abcd"}),
        ("keys/add", {"provider": "tavily", "secret": "http://127.0.0.1:9"}),
        ("settings", {"changes": {"server.allowed_origins": ["*"]}}),
        ("settings", {"changes": {"server.allowed_hosts": ["*"]}}),
    ):
        replies.append(served.admin.post(f"/admin/{path}", json=body).json())
        sentences += replies[-1]["error"]["problems"].values()
    assert len(sentences) == 5
    assert [text for text in page.evaluate(TRANSLATE, [replies, sentences]) if text.isascii()] == []


def test_causes_that_another_process_stored_are_in_chinese(start, page, sim):
    sim.tavily.fail(faults.stall())
    sim.tavily.fail(faults.html(), on="usage")
    served = start(tavily=[sim.tavily.add_key()], request_timeout_ms=50, allowed_fails=1)
    with SyncSearchPool() as pool:
        pool.refresh_usage()
        with pytest.raises(SearchError):
            pool.search("tides")

    status, log = (served.admin.get(f"/admin/{path}").json() for path in ("status", "requests"))
    [key] = status["providers"][0]["keys"]
    english = [
        key["message"],
        log["requests"][0]["attempts"][0]["message"],
        status["problem"],
        key["usage_problem"],
    ]
    *causes, usage = page.evaluate(TRANSLATE, [[status, log], english])
    assert causes == [
        "0.05 秒内没有响应",
        "0.05 秒内没有响应",
        "tavily 故障中。请稍后重试；如果持续失败，可运行 searchpool doctor 检查网络。"
        "tavily：0.05 秒内没有响应。",
    ]
    assert usage.startswith("额度查询失败（USAGE_QUERY_FAILED）：HTTP")


def test_errors_that_come_without_a_code_are_in_chinese_too(start, page, sim):
    unreachable = {"keys": [sim.exa.add_key()], "base_url": NOBODY_LISTENS, "retry": False}
    admin = start(exa=unreachable, tavily={"enabled": False}).admin
    replies, errors = [], []
    for changes, provider in (
        ({}, "exa"),
        ({}, "tavily"),
        ({}, "brave"),
        ({"providers.exa.enabled": False}, None),
        ({"cache_only": True}, None),
    ):
        admin.post("/admin/settings", json={"changes": changes})
        replies.append(
            admin.post("/admin/search", json={"query": "潮汐", "provider": provider}).json()
        )
        errors.append(replies[-1]["error"]["message"])
    replies.append(admin.post("/admin/tokens/create", json={"name": "a", "providers": []}).json())
    errors.append(replies[-1]["error"]["problems"]["providers"])

    for text in page.evaluate(TRANSLATE, [replies, errors]):
        without_commands = re.sub(r"searchpool (doctor|keys add \w+)", "", text)
        assert not re.search(r"[a-z] [a-z]", without_commands), text


def test_a_plain_sentence_uses_only_its_own_blanks(served, page):
    for english, text in chinese(page, "plain").items():
        assert set(BLANK.findall(text)) <= set(BLANK.findall(english)), english


def test_a_chinese_browser_gets_notices_and_problems_in_chinese(start, page, sim):
    sim.tavily.fail(faults.spent())
    start(tavily=[sim.tavily.add_key()], doubao=[sim.doubao.add_key()]).search()
    steps.search(page, "本周 AI 新闻 site:example.com")
    page.add_init_script("Object.defineProperty(navigator, 'language', { value: 'zh-TW' })")
    steps.field(page, "Language").select_option(label="中文")

    expect(steps.section(page, "推断的筛选条件与提示").get_by_role("listitem")).to_have_text(
        [
            "tavily 额度已用尽，已跳过。",
            "已将查询中的 site: 识别为域名筛选。",
            "根据“本周”推断出时间范围：一周内。",
        ]
    )
    page.evaluate("delete localStorage.language")
    page.reload()
    steps.go(page, "密钥")
    steps.press(page, "添加博查")
    steps.press(page.get_by_role("dialog"), "添加")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("请输入博查的密钥。")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
