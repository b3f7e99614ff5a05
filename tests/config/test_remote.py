import pytest

from searchpool.config.keys import add_key, update_key
from searchpool.config.problems import SettingsError

ELSEWHERE = "http://127.0.0.1:9"
PAIR = "CLOUDS_WAY_SEARCH_KEY=key\nCLOUDS_WAY_SEARCH_ENDPOINT=token\n"


@pytest.mark.parametrize("enabled", ["true", "false"])
@pytest.mark.parametrize("setting", ["providers.exa.base_url", "providers.exa.proxy", "proxy"])
def test_a_new_address_needs_the_secret_again(files, setting, enabled):
    files.write(f"[providers.exa]\nenabled = {enabled}\n", EXA_API_KEY="secret")
    with pytest.raises(SettingsError) as refusal, files.edit(remote=True) as draft:
        draft.set(setting, ELSEWHERE)
    assert list(refusal.value.problems) == [setting]
    assert "EXA_API_KEY" in refusal.value.problems[setting]
    with files.edit(remote=True) as draft:
        draft.set(setting, ELSEWHERE)
        update_key(draft, "EXA_API_KEY", secret="secret")
    assert ELSEWHERE in files.config.read_text()


def test_other_settings_and_the_vendors_own_address_need_no_secret(files):
    files.write(f'[providers.doubao]\nbase_url = "{ELSEWHERE}"\n', "DOUBAO_SEARCH_API_KEY=k\n")
    for path, value in (("edition", "global"), ("base_url", None), ("proxy", "off")):
        with files.edit(remote=True) as draft:
            draft.set(f"providers.doubao.{path}", value)
    assert files.config.read_text() == '[providers.doubao]\nedition = "global"\nproxy = "off"\n'


def test_a_new_endpoint_needs_the_key_again(files):
    files.write("", PAIR)
    with pytest.raises(SettingsError, match=r"^endpoint"), files.edit(remote=True) as draft:
        update_key(draft, "CLOUDS_WAY_SEARCH_KEY", endpoint=ELSEWHERE)
    with files.edit(remote=True) as draft:
        update_key(draft, "CLOUDS_WAY_SEARCH_KEY", secret="key", endpoint=ELSEWHERE)
    assert ELSEWHERE in files.credentials.read_text()


def test_an_entry_with_its_own_endpoint_cannot_take_over_another_secret(files):
    with files.write("", PAIR).edit(remote=True) as draft:
        (added,) = add_key(draft, "cloudsway", secret="mine", endpoint=ELSEWHERE)
    with pytest.raises(SettingsError, match="again"), files.edit(remote=True) as draft:
        update_key(draft, added, fields={"api_key_env": "CLOUDS_WAY_SEARCH_KEY"})
