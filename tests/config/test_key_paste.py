import pytest

from searchpool.config.key_paste import pasted_endpoint, pasted_keys
from searchpool.config.problems import SettingsError
from searchpool.providers import BUILT_IN

ONE, TWO = "tvly-dev-0123456789abcdefghij", "c2VjcmV0LWtleS1udW1iZXItdHdv=="


def read(form):
    return pasted_keys(form.replace("K1", ONE).replace("K2", TWO), BUILT_IN["tavily"])


@pytest.mark.parametrize(
    "form",
    [
        "K1, K2",
        "K2,K1,K2",
        '["K1", "K2"]',
        '["K2", "K1"]',
        '[\n  "K1",\n  "K2"\n]',
        '{"api_keys": ["K1", "K2"]}',
        "TAVILY_API_KEY=K1\nexport TAVILY_API_KEY_2='K2' # spare",
        '$env:TAVILY_API_KEY = "K1,K2"',
        "ann@example.com,K1\r\nbo@example.com,K2",
        "ann@example.com----K1\nbo@example.com:K2",
        "K1\tann@example.com\nK2 bo@example.com",
        "API Key\nK1\nK2",
        "Tavily keys:\n- K1\n- K2",
        "密钥：\n1. K1\n2. K2",
        'email,password,key\nann@example.com,"a,b",K1\nbo@example.com,hunter2,K2',
        "name;api_key;left\nwork;K1;1000\nhome;K2;5",
        "| Owner | Key |\n|---|---|\n| Ann | `K1` |\n| Bo | `K2` |",
        "```text\nK1\nK2\n```",
        "```\u2028K1\u2028K2\u2028```",
        "Authorization: Bearer K1\nBearer K2",
    ],
)
def test_the_keys_alone_are_taken(form):
    assert sorted(read(form)) == sorted([ONE, TWO])


@pytest.mark.parametrize(
    ("form", "line"),
    [
        ("K1\nOPENAI_API_KEY=K2", 2),
        ("K1\n\nann@example.com,a-password-that-is-long,K2", 3),
        ("Accounts\nK1", 1),
        ("work,K1\nhome,K2", 1),
        ("K1\nK2 expired in May", 2),
        ("K1\nhttps://app.tavily.com/home", 2),
        ("old key,new key\nK1,K2", 1),
        ("name,key\nwork,K1\nK2", 3),
        ("ann@example.com", 1),
        ("email,key,left", 1),
        ("email,left\nann@example.com,1000", 1),
    ],
)
def test_what_may_be_no_key_is_refused_by_its_line(form, line):
    with pytest.raises(SettingsError, match=f"Line {line} ") as refusal:
        read(form)
    assert ONE not in str(refusal.value)
    assert TWO not in str(refusal.value)


def test_an_endpoint_loses_its_variable_and_keeps_its_query():
    kind, url = BUILT_IN["cloudsway"], "https://search.example/a/smart?b=c"
    assert pasted_endpoint(f'{kind.endpoint_variable}="{url}"', kind) == url
    assert pasted_endpoint(url, kind) == url
