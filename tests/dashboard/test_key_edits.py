from playwright.sync_api import expect

from searchpool.config.edit import edit
from searchpool.config.home import Home
from searchpool.config.keys import add_key, remove_key
from tests.dashboard import steps
from tests.dashboard.steps import field, key_row, press
from tests.simulators import faults
from tests.support.sim import entry

PASTE = """(input, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  input.value = "";
  input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""


def test_delete_spares_a_key_that_took_the_name_meanwhile(start, page, sim, home):
    start("Keys", tavily=[entry(sim.tavily.add_key(), id="work")])
    press(key_row(page, "work"), "Delete")
    newcomer = sim.tavily.add_key().secret
    with edit(Home.find()) as draft:
        remove_key(draft, "work")
        add_key(draft, "tavily", secret=newcomer, fields={"id": "work", "remark": "newcomer"})
    expect(page.locator("#key-work")).to_contain_text("newcomer", timeout=20_000)

    dialog = page.get_by_role("dialog")
    press(dialog, "Delete")

    expect(dialog).to_contain_text("work now has another secret")
    assert newcomer in (home / "credentials.env").read_text()


def test_a_pasted_table_adds_the_new_keys_and_names_the_other(start, page, sim, home):
    keys = [sim.tavily.add_key() for _ in range(5)]
    start("Keys", tavily=[entry(keys[2], id="old")])
    rows = "\r\n".join(f"ann@example.com,{key.secret}" for key in keys)
    press(page, "Add key")

    field(page, "API key").evaluate(PASTE, f"{rows}\r\nask Bo for more")
    press(page.get_by_role("dialog"), "Add")
    expect(page.get_by_role("dialog")).to_contain_text("Line 6 holds")
    field(page, "API key").evaluate(PASTE, f"```\nemail,key\n{rows}\n```\n")
    steps.confirm(page, "Add")

    expect(page.get_by_text("The test passed")).to_have_count(4)
    note = page.get_by_text("Key 3 of 5 was not added: it is already in the pool, as old.")
    expect(note).to_be_visible()
    assert "@" not in (home / "credentials.env").read_text()


def test_a_failed_test_leaves_the_row_once_the_key_has_served(start, page, sim):
    start("Keys", tavily=[entry(sim.tavily.add_key(), id="work")])
    sim.tavily.fail(faults.status(400), times=1)
    press(key_row(page, "work"), "Test")
    expect(key_row(page, "work")).to_contain_text("The test failed")

    steps.search(page, "tides")
    steps.go(page, "Keys")

    expect(key_row(page, "work")).not_to_contain_text("The test failed", timeout=20_000)
