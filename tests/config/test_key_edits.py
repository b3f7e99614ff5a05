import pytest

from searchpool.config.keys import add_key, clear_secret, list_keys, remove_key, update_key
from searchpool.config.problems import SettingsError, UnknownKeyError

ENTRY = '{ id = "a", api_key_env = "A" }'
LAYOUTS = {
    "one line": f"# mine\n[providers.tavily]\nkeys = [{ENTRY}] # kept\n",
    "many lines": f"# mine\n[providers.tavily]\nkeys = [\n  {ENTRY}\n] # kept\n",
    "tables": '# mine\n[server] # kept\n[[providers.tavily.keys]]\nid = "a"\napi_key_env = "A"\n',
    "dotted": f"# mine\nproviders.tavily.keys = [{ENTRY}]\nhedge = true # kept",
    "inline": f"# mine\nproviders = {{ Tavily = {{ keys = [{ENTRY}] }} }} # kept",
    "apart": f"# mine\n[providers.tavily]\nkeys = [{ENTRY}]\n[server] # kept\n[providers.doubao]",
}


def change(files, operation, *arguments, remote=False, **options):
    with files.edit(remote=remote) as draft:
        return operation(draft, *arguments, **options)


def test_adding_keeps_the_keys_found_by_discovery_without_storing_them(files):
    files.write(TAVILY_API_KEY="from-shell", TAVILY_API_KEY_2="second")
    ids = change(files, add_key, "tavily", secret=" new\n", fields={"rpm": 100, "remark": "团队"})
    assert ids == ["TAVILY_API_KEY_3"]
    assert list(files.secrets().values()) == ["from-shell", "second", "new"]
    assert files.credentials.read_text() == "TAVILY_API_KEY_3=new\n"
    entry = files.snapshot().setups["tavily"].keys[-1].entry
    assert (entry.rpm, entry.remark) == (100, "团队")


@pytest.mark.parametrize("form", ["\ufeff{}\r\n", '  "{}"  \n\n', "# work\n{}\n"])
def test_a_pasted_key_is_stored_bare_but_with_its_base64_padding(files, form):
    change(files, add_key, "exa", secret=form.format("c2VjcmV0LWtleQ=="))
    assert files.credentials.read_text() == "EXA_API_KEY=c2VjcmV0LWtleQ==\n"


@pytest.mark.parametrize(
    ("provider", "options", "cause"),
    [
        ("tavily", {"secret": "tvly-MARKER-********abcd"}, "asterisks"),
        ("cloudsway", {"secret": "http://127.0.0.1:9/MARKER", "endpoint": "key"}, "web address"),
    ],
)
def test_a_masked_key_or_a_swapped_endpoint_is_not_stored(files, provider, options, cause):
    with pytest.raises(SettingsError, match=cause) as refusal:
        change(files, add_key, provider, **options)
    assert "MARKER" not in str(refusal.value)
    assert files.contents() == [None, None]


def test_several_pasted_keys_get_an_entry_each(files):
    assert change(files, add_key, "exa", secret="k1，k2") == ["EXA_API_KEY", "EXA_API_KEY_2"]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_way_of_writing_the_list_can_be_edited(files, layout):
    files.write(layout, "A=one\n")
    change(files, add_key, "tavily", secret="two", fields={"id": "b", "rpm": 5})
    change(files, add_key, "exa", secret="three")
    change(files, update_key, "a", fields={"remark": "first"})
    change(files, update_key, "b", fields={"rpm": None})
    assert files.secrets() == {"a": "one", "b": "two", "EXA_API_KEY": "three"}
    entries = [key.entry for key in files.snapshot().setups["tavily"].keys]
    assert [(entry.remark, entry.rpm) for entry in entries] == [("first", 60), (None, 60)]
    files.write(TAVILY_API_KEY="unwanted")
    change(files, remove_key, "a")
    change(files, remove_key, "b")
    assert files.secrets() == {"EXA_API_KEY": "three"}
    assert "# mine" in files.config.read_text()
    assert "# kept" in files.config.read_text()


@pytest.mark.parametrize(
    ("provider", "options", "field"),
    [
        ("tavly", {"secret": "MARKER"}, "provider"),
        ("tavily", {"secret": " "}, "secret"),
        ("tavily", {"secret": "MARKER密钥"}, "secret"),
        ("tavily", {"secret": "taken"}, "secret"),
        ("tavily", {"secret": "MARKER two"}, "secret"),
        ("tavily", {"secret": "sp-MARKER"}, "secret"),
        ("tavily", {"secret": "MARKER", "endpoint": "x"}, "endpoint"),
        ("tavily", {"secret": "MARKER", "fields": {"rpm": 0}}, "rpm"),
        ("tavily", {"secret": "MARKER", "fields": {"id": "TAVILY_API_KEY"}}, "id"),
        ("tavily", {"secret": "x", "fields": {"api_key_env": "TAVILY_API_KEY"}}, "api_key_env"),
        ("tavily", {"fields": {"api_key_env": "tvly-MARKER"}}, "api_key_env"),
        ("tavily", {"fields": {"api_key": "MARKER"}}, "api_key"),
        ("brave", {"fields": {"anonymous": True}}, "anonymous"),
        ("cloudsway", {"secret": "MARKER"}, "endpoint"),
        ("cloudsway", {"secret": "MARKER", "endpoint": "ftp://MARKER"}, "endpoint"),
        ("searxng", {}, "base_url"),
    ],
)
def test_a_refused_key_names_its_field_and_writes_nothing(files, provider, options, field):
    before = files.write("", "TAVILY_API_KEY=taken\n").contents()
    with pytest.raises(SettingsError) as refusal:
        change(files, add_key, provider, **options)
    assert list(refusal.value.problems) == [field]
    assert "MARKER" not in str(refusal.value)
    assert files.contents() == before


def test_each_pair_keeps_its_own_endpoint(files):
    files.write('[providers.felo]\nproduct = "serp"\n')
    change(files, add_key, "cloudsway", secret="k1", endpoint="e1")
    change(files, add_key, "felo", secret="k2", endpoint="e2")
    change(files, update_key, "CLOUDS_WAY_SEARCH_KEY", endpoint="e3")
    keys = files.snapshot().setups["cloudsway"].keys
    assert [(k.credential.secret, k.credential.endpoint) for k in keys] == [
        ("k1", "e3"),
        ("k2", "e2"),
    ]
    change(files, remove_key, "CLOUDS_WAY_SEARCH_KEY_2")
    assert "2" not in files.credentials.read_text()


def test_the_first_key_of_a_pinned_provider_leaves_no_broken_entry(files):
    files.write('default_provider = "doubao"\n')
    assert change(files, add_key, "doubao", secret="k") == ["DOUBAO_SEARCH_API_KEY"]
    assert files.broken() == {}


def test_keyless_entries_are_added_once_and_can_be_removed(files):
    assert change(files, add_key, "searxng", base_url="http://127.0.0.1:9") == ["searxng"]
    assert change(files, add_key, "exa", fields={"anonymous": True}) == ["exa-anonymous"]
    with pytest.raises(SettingsError, match="already"):
        change(files, add_key, "exa", fields={"anonymous": True})
    change(files, remove_key, "searxng")
    assert list(files.snapshot().setups) == ["exa"]


def test_an_update_keeps_the_id_the_secret_and_the_fingerprint(files):
    files.write(LAYOUTS["one line"], "A=one\n")
    before = files.snapshot().setups["tavily"].keys[0]
    change(files, update_key, "a", secret=" ", fields={"remark": "new", "api_key_env": "B"})
    after = files.snapshot().setups["tavily"].keys[0]
    assert (after.id, after.fingerprint, after.entry.remark) == ("a", before.fingerprint, "new")
    assert files.credentials.read_text() == "B=one\n"


def test_a_new_secret_for_a_literal_key_leaves_the_config(files):
    files.write('[providers.exa]\nkeys = [{ id = "a", api_key = "old" }]\n')
    change(files, update_key, "a", secret="new")
    assert files.secrets() == {"a": "new"}
    assert "old" not in files.config.read_text()


@pytest.mark.parametrize("stored", [True, False])
def test_one_key_of_several_in_a_variable_is_replaced_or_removed_alone(files, stored):
    if stored:
        files.write("", "EXA_API_KEY=k1,k2,k3\n")
    else:
        files.write(credentials="", EXA_API_KEY="k1,k2,k3")
    change(files, update_key, "EXA_API_KEY-3", secret="k4")
    change(files, remove_key, "EXA_API_KEY-1")
    assert sorted(files.secrets().values()) == ["k2", "k4"]
    assert ("k2" in files.credentials.read_text()) == stored
    assert b"k1" not in b"".join(files.contents())


@pytest.mark.parametrize("operation", [remove_key, clear_secret])
@pytest.mark.parametrize(
    ("credentials", "environ"),
    [
        ("TAVILY_API_KEY=gone\n", {}),
        ("", {"TAVILY_API_KEY": "gone"}),
        ("TAVILY_API_KEY=gone\n", {"TAVILY_API_KEY": "gone"}),
        ("TAVILY_API_KEY=gone\nTAVILY_API_KEY_COPY=gone\n", {}),
    ],
)
def test_a_removed_or_cleared_key_really_stops_being_used(files, operation, credentials, environ):
    files.write("", credentials, TAVILY_API_KEY_OTHER="stays", **environ)
    change(files, operation, "TAVILY_API_KEY")
    assert files.secrets() == {"TAVILY_API_KEY_OTHER": "stays"}
    assert b"gone" not in b"".join(files.contents())
    assert list(files.broken()) == (["TAVILY_API_KEY"] if operation is clear_secret else [])


def test_a_cleared_key_takes_a_new_secret(files):
    files.write(LAYOUTS["one line"], "A=one\n")
    change(files, clear_secret, "a")
    change(files, update_key, "a", secret="two")
    assert files.secrets() == {"a": "two"}


def test_removing_keeps_a_secret_that_another_entry_reads(files):
    files.write(LAYOUTS["one line"] + '[providers.exa]\nkeys = [{ api_key_env = "A" }]', "A=one\n")
    change(files, remove_key, "a")
    assert files.secrets() == {"A": "one"}


def test_removing_the_last_stored_key_returns_to_discovery(files):
    change(files, add_key, "tavily", secret="k")
    change(files, remove_key, "TAVILY_API_KEY")
    assert files.snapshot().keyless
    assert files.write(TAVILY_API_KEY="later").secrets() == {"TAVILY_API_KEY": "later"}


def test_the_keys_of_a_disabled_provider_can_be_edited(files):
    files.write("[providers.exa]\nenabled = false\n", "EXA_API_KEY=k\n")
    assert [key.id for key in change(files, list_keys)] == ["EXA_API_KEY"]
    change(files, remove_key, "EXA_API_KEY")
    assert files.credentials.read_text() == "\n"


def test_an_unknown_id_is_not_echoed(files):
    files.write(EXA_API_KEY="k")
    with pytest.raises(UnknownKeyError, match=r"^No key has that id. Use one of: EXA_API_KEY.$"):
        change(files, remove_key, "tvly-secret")


def test_a_variable_named_remotely_never_resolves_from_the_environment(files):
    files.write(LAYOUTS["one line"], "A=one\n", CLOUD_SECRET="private", OTHER="private")
    change(files, add_key, "exa", fields={"api_key_env": "CLOUD_SECRET"}, remote=True)
    change(files, update_key, "a", fields={"api_key_env": "OTHER"}, remote=True)
    assert "private" not in files.secrets().values()
    with pytest.raises(SettingsError, match="stored_only"):
        change(files, update_key, "a", fields={"stored_only": False}, remote=True)


def test_another_providers_stored_secret_cannot_be_named_remotely(files):
    files.write(LAYOUTS["one line"], "A=one\n")
    with pytest.raises(SettingsError, match="Enter its value again"):
        change(files, add_key, "exa", fields={"api_key_env": "A"}, remote=True)
