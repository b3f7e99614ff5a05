import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from searchpool.query.locale import country_code, country_name, language_tag
from searchpool.query.urls import (
    _SIMPLE_URL,
    Sites,
    canonical_url,
    covers,
    locate,
    normalize_domain,
    read_sites,
)

labels = st.from_regex(r"[a-z]{2,8}", fullmatch=True)
domains = st.lists(labels, min_size=2, max_size=4).map(".".join)


@pytest.mark.parametrize(
    "entry",
    [
        *(" Example.COM ", ".example.com.", "example.com/*", "example.com:8080"),
        *("example.com:abc", "me@example.com", "ftp://example.com", "*.example.com"),
        *("site:example.com", "https://u:p@Example.com:8443/a?b#c", "ｅｘａｍｐｌｅ。ｃｏｍ"),
    ],
)
def test_an_entry_is_reduced_to_its_host(entry):
    assert normalize_domain(entry) == "example.com"


@pytest.mark.parametrize(
    ("entry", "domain"),
    [
        ("www.example.com", "www.example.com"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("例子.中国", "xn--fsqu00a.xn--fiqs8s"),
        ("a_b.example.com", "a_b.example.com"),
        (".gov", ".gov"),
        ("gov", ".gov"),
        ("CN", ".cn"),
        ("*.EDU", ".edu"),
        ("Example.com:80/Docs/*", "example.com/Docs"),
    ],
)
def test_unusual_domains_are_kept(entry, domain):
    assert normalize_domain(entry) == domain


@pytest.mark.parametrize(
    "entry",
    [
        *(
            "",
            "-",
            "github",
            "no",
            "localhost",
            "127.0.0.1",
            "[::1]",
            "a..b.com",
            "-example.com",
            "*",
        ),
        *("a.com b.com", "a.com,b.com", "a.com，b.com", "a.com/x, b.com", "a.com:80,b.com"),
        *("https://a.com/,https://b.com", "a.com/,b.com", "a" * 64 + ".com", "a." * 200 + "com"),
    ],
)
def test_what_is_no_domain_is_refused(entry):
    with pytest.raises(ValueError, match="is not a domain"):
        normalize_domain(entry)


def test_a_refusal_shows_no_password():
    with pytest.raises(ValueError, match=r"^'nowhere' is not"):
        normalize_domain("https://me:hunter2@nowhere")


@given(st.text() | domains | st.text("ab.*-/:@ü。"))
def test_normalizing_twice_changes_nothing(entry):
    try:
        domain = normalize_domain(entry)
    except ValueError:
        return
    assert domain.isascii()
    assert normalize_domain(domain) == domain


@given(domains, labels)
def test_a_domain_covers_its_subdomains_and_no_look_alike(domain, label):
    assert covers({domain}, domain)
    assert covers({domain}, f"{label}.{domain}")
    assert covers({"." + domain.rpartition(".")[2]}, domain)
    assert not covers({domain}, f"{label}{domain}")
    assert not covers({domain}, f"{domain}.elsewhere.attacker1")
    assert not covers({f"{label}.{domain}"}, domain)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://WWW.Gov.UK./a", "www.gov.uk"),
        ("https://gov.uk@example.com/", "example.com"),
        ("https://example.com\\@gov.uk/", "example.com"),
        ("https://example.com#@gov.uk", "example.com"),
        ("http://bücher.de:8080?q", "xn--bcher-kva.de"),
        ("http://[::1]:80/", "[::1]"),
    ],
)
def test_a_host_is_read_as_a_browser_would(url, host):
    assert locate(url)[0] == host


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("http://www.A.com:80/x/", "https://a.com/x#top", True),
        ("https://a.com/?b=2&a=1&utm_source=x", "https://a.com?a=1&b=2", True),
        ("https://a.com/潮汐", "https://a.com/%e6%bd%ae%E6%B1%90", True),
        ("https://a.com/x", "https://a.com/X", False),
        ("https://a.com/?id=1", "https://a.com/?id=2", False),
        ("https://a.com/#/one", "https://a.com/#/two", False),
        ("https://a.com/a%2Fb", "https://a.com/a/b", False),
        ("https://a.com:8443", "https://a.com", False),
    ],
)
def test_spellings_of_one_page_share_a_canonical_url(first, second, same):
    assert (canonical_url(first) == canonical_url(second)) is same


@pytest.mark.parametrize(
    ("query", "sites"),
    [
        ("tides site:a.com", Sites("tides", ("a.com",))),
        ("SITE：A.com tides", Sites("tides", ("a.com",))),
        ("tides site: a.com", Sites("tides", ("a.com",))),
        ("tides -site:a.com", Sites("tides", (), ("a.com",))),
        ("tides NOT site:a.com", Sites("tides", (), ("a.com",))),
        ("f() (site:a.com OR site:b.org) x", Sites("f() x", ("a.com", "b.org"))),
        ("site:a.com OR site:b.org tides", Sites("tides", ("a.com", "b.org"))),
        ("tides site:a.com,b.org", Sites("tides", ("a.com", "b.org"))),
        ("潮汐site:zhihu.com的文章", Sites("潮汐 的文章", ("zhihu.com",))),
        ("潮汐 site:例子.中国", Sites("潮汐", ("xn--fsqu00a.xn--fiqs8s",))),
        ("bug site:https://github.com/a/b", Sites("bug", ("github.com/a/b",))),
        ("x (site:a.com/news OR site:a.com/b)", Sites("x", ("a.com/news", "a.com/b"))),
        ("site:a.com/news的文章", Sites("的文章", ("a.com/news",))),
        ("site:a.com/item/潮汐 成因", Sites("成因", ("a.com/item/潮汐",))),
        ("see site:a.com/Tide_(sea). x", Sites("see x", ("a.com/Tide_(sea)",))),
        ("tides site:gov", Sites("tides", (".gov",))),
        ("tides site:.edu", Sites("tides", (".edu",))),
        ("site:a.com", Sites("a.com", ("a.com",))),
        ("website:a.com", None),
        ("on-site:a.com", None),
        ("my site: a.com is down", None),
        ("building site: safety", None),
        ('what does "site:a.com" do', None),
        ("summarise https://a.com/page", None),
        ("tides -site:a.com/blog", Sites("tides", (), ("a.com/blog",))),
    ],
)
def test_site_operators_are_read(query, sites):
    assert read_sites(query) == sites


@pytest.mark.parametrize(
    ("code", "name"),
    [("IT", "italy"), ("US", "united states"), ("KR", "south korea"), ("TW", "taiwan")],
)
def test_countries_map_both_ways(code, name):
    assert country_name(code) == name
    assert country_code(name.title()) == country_code(code.lower()) == code


def test_no_two_countries_share_a_name():
    import iso3166

    assert all(country_code(country_name(c.alpha2)) == c.alpha2 for c in iso3166.countries)
    assert country_name("ZZ") is None


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("EN", "en"),
        ("zh_cn", "zh-CN"),
        ("zh-hant-tw", "zh-Hant-TW"),
        ("english", "en"),
        ("elvish", None),
    ],
)
def test_language_tags_get_their_usual_case(text, tag):
    assert language_tag(text) == tag


@given(st.from_regex(_SIMPLE_URL, fullmatch=True))
@example("http://www.www.a.com//b//")
@example("http://www.com/")
def test_a_simple_url_is_read_as_any_other_would_be(url):
    assert locate(url) == locate(f"{url}#top")
