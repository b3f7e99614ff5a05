import pytest

from searchpool.query.addresses import may_hold_secret

RANDOM, HEX = "q7Xk29LmPz4RtYb81NcVw5Hd", "9f86d081884c7d659a2feaa0c55ad015"
UUID = "3f2b8c1e-9a4d-4e7b-b6c2-5d8f1a0e7c93"


@pytest.mark.parametrize(
    "rest",
    [
        *("/f?X-Amz-Signature=abc", "/f?X-Goog-Credential=a", "/f?sv=2022&sig=a%2Bb", "?token=1"),
        *("/?OSSAccessKeyId=a", "/?apiKey=a", "/?api_key=a", "/?key=a", "/?a=1&PASSWORD=a"),
        *("/cb?code=a&state=b", "/?auth=a", "/?PHPSESSID=a", "/a;jsessionid=a", "/s/a?pwd=abcd"),
        *("/#access_token=a", "/#/done?id_token=a", "/?next=https%3A%2F%2Fb.com%3Ftoken%3Da"),
        *(f"/?t={RANDOM}", f"/?t={HEX}", f"/open?id={RANDOM}", f"/?{RANDOM}", f"/d/{RANDOM}/edit"),
        *(f"/reset-password/{HEX}", f"/invite/{RANDOM[:16]}", f"/t/sp-{HEX}/search"),
        *(f"/weather?q=London&appid={HEX}", f"/reset-password?id={UUID}", f"/share/{UUID}"),
        *("/?secretkey=a", "/?passphrase=a", "/?licensekey=a", "/?password=%23a", f"/v3/{HEX}"),
    ],
)
def test_a_url_that_may_hold_a_secret(rest):
    assert may_hold_secret(f"https://example.com{rest}")


@pytest.mark.parametrize(
    "rest",
    [
        *("", "/a?id=7&page=2", "/search?q=token", "/?keyword=a&author=b&design=c", "/?token="),
        *(
            "/watch?v=dQw4w9WgXcQ&t=42s",
            f"/a/b/commit/{HEX}",
            f"/item?id={HEX}",
            "/docs/auth/tokens",
        ),
        *(f"/s/{RANDOM[:22]}", f"/s?__biz=MzA3MzI4MjgzMw==&mid=2650&idx=1&sn={HEX}&chksm={HEX}"),
        *(f"/article/senate-confirms-judge-{HEX}", f"/hf/tokenizers/blob/{HEX}/README.md"),
        *(f"/paper/{HEX}-Paper.pdf", "/Qwen/Qwen3-235B-A22B-Instruct-2507-FP8", f"/posts/{UUID}"),
        *(f"/a?utm_source=b&gclid={RANDOM}", "/api/AbstractSingletonProxyFactoryBean.html#getKey"),
        *("/How-To-Use-Web3-In-2024-And-Why-It-Matters", "/wiki/%E6%BD%AE%E6%B1%90?oldid=123456"),
        *(
            "/docs/api/html/WindowsAzureStorageBlobClientOptions_GetTokenAsync",
            "/a?country_code=cn",
        ),
    ],
)
def test_an_ordinary_url(rest):
    assert not may_hold_secret(f"https://token.example.com{rest}")
