"""The address guard as pure functions. Nothing here opens a socket."""

from ipaddress import ip_address, ip_network

import pytest

from searchpool.query.addresses import (
    exposure,
    is_private_host,
    is_public,
    literal,
    may_go_through_proxy,
    reachable,
)
from searchpool.query.pages import page_address

PUBLIC, PUBLIC_V6, STAND_IN = "93.184.216.34", "2606:2800:220:1::1", "198.18.0.7"


def addresses(text):
    return [ip_address(each) for each in text.split()]


def networks(text):
    return [ip_network(each) for each in text.split()]


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "127.0.0.1.", "127.1", "127.0.1", "2130706433"),
        *("0x7f000001", "0x7F.1", "0177.0.0.01"),
    ],
)
def test_every_spelling_of_an_address_is_read(host):
    assert literal(host) == ip_address("127.0.0.1")


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "0.1.2.3", "127.255.0.1", "10.0.0.1", "172.31.255.255", "192.168.0.1"),
        *("100.64.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "192.0.2.1", STAND_IN),
        *("169.254.169.254", "100.100.100.200", "192.0.0.192", "168.63.129.16", "fd00:ec2::254"),
        *("::", "::1", "fe80::1", "fe80::1%eth0", "fec0::1", "ff0e::1", "2001:db8::1"),
        # These lead to IPv4.
        *("::ffff:127.0.0.1", "::127.0.0.1", "::ffff:0:10.0.0.1", "2002:a00:1::"),
        *("64:ff9b::10.0.0.1", "64:ff9b:1::a00:1", "2001::80ff:fffe", "::ffff:168.63.129.16"),
    ],
)
def test_what_is_not_public_is_refused(address):
    answers = addresses(address)
    assert not is_public(answers[0])
    assert is_private_host(address)
    assert reachable(address, answers, ()) == []
    assert not may_go_through_proxy(address, answers, ())


@pytest.mark.parametrize(
    "address",
    [PUBLIC, PUBLIC_V6, "172.32.0.1", "198.20.0.1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"],
)
def test_a_public_address_passes(address):
    answers = addresses(address)
    assert not is_private_host(address)
    assert reachable(address, answers, ()) == answers
    assert may_go_through_proxy(address, answers, ())


@pytest.mark.parametrize(
    "host",
    [
        *("localhost", "LOCALHOST.", "a.localhost", "wiki", "nas.local", "a.home.arpa"),
        *("metadata.google.internal", "10.0.0.08", "1.10.0.0.1", "10.0.0.0x100"),
    ],
)
def test_a_local_name_is_private_whatever_it_resolves_to(host):
    for answers in ([], addresses(PUBLIC), addresses(STAND_IN)):
        assert is_private_host(host, answers)
        assert exposure(host, answers, proxied=True) == "private"
        assert reachable(host, answers, ()) == []
        assert not may_go_through_proxy(host, answers, ())


@pytest.mark.parametrize(
    ("answers", "usable", "proxy", "vendor"),
    [
        ("", "", True, True),
        (f"{PUBLIC} {PUBLIC_V6}", f"{PUBLIC} {PUBLIC_V6}", True, True),
        ("10.0.0.1", "", False, False),
        ("::ffff:10.0.0.1", "", False, False),
        (f"10.0.0.1 {PUBLIC} ::1", PUBLIC, False, False),
        ("0.0.0.0 ::", "", False, True),
        (STAND_IN, STAND_IN, True, True),
        (f"{STAND_IN} fdfe:dcba:9876::7", STAND_IN, True, True),
        (f"{STAND_IN} ::1", STAND_IN, False, False),
        (f"{STAND_IN} ::ffff:10.0.0.1", STAND_IN, False, False),
        (f"{STAND_IN} 10.0.0.1", STAND_IN, False, False),
        (f"{PUBLIC} fd00::1", PUBLIC, False, False),
        (f"{PUBLIC} 2001::1f0d:5e29", PUBLIC, True, True),
        ("2001::1f0d:5e29", "", True, True),
    ],
)
def test_a_names_answers_decide_who_may_read_it(answers, usable, proxy, vendor):
    host, answers = "3.local.example.com", addresses(answers)
    assert reachable(host, answers, ()) == addresses(usable)
    assert may_go_through_proxy(host, answers, ()) == proxy
    assert exposure(host, answers, proxied=True) == ("public" if vendor else "private")


@pytest.mark.parametrize(
    ("host", "answers", "usable"),
    [
        ("10.1.0.1", "10.1.0.1", "10.1.0.1"),
        ("10.2.0.1", "10.2.0.1", ""),
        ("[::ffff:10.1.0.1]", "::ffff:10.1.0.1", "::ffff:10.1.0.1"),
        ("wiki", "10.1.0.1 fd01::1", "10.1.0.1 fd01::1"),
        ("wiki.example.com", "10.2.0.1 10.1.0.1 fd02::1", "10.1.0.1"),
    ],
)
def test_allowed_networks_open_those_alone_and_never_to_a_vendor(host, answers, usable):
    allowed = networks("10.1.0.0/16 fd01::/16")
    assert reachable(host, addresses(answers), allowed) == addresses(usable)
    assert may_go_through_proxy(host, addresses(answers), allowed) == (usable == answers)
    assert is_private_host(host, addresses(answers))


@pytest.mark.parametrize(
    ("asked_for", "url", "host"),
    [
        ("example.com/a b", "https://example.com/a%20b", "example.com"),
        ("//example.com", "https://example.com", "example.com"),
        ("localhost:8080/a", "https://localhost:8080/a", "localhost"),
        ("HTTP://Example.COM./@a?b@c", "HTTP://Example.COM./@a?b@c", "example.com"),
        ("http://example.com#@10.0.0.1", "http://example.com#@10.0.0.1", "example.com"),
        ("http://例子.中国/", "http://例子.中国/", "xn--fsqu00a.xn--fiqs8s"),
        ("http://１２７。０。０。１/", "http://１２７。０。０。１/", "127.0.0.1"),
        ("http://[::1]:80/", "http://[::1]:80/", "[::1]"),
    ],
)
def test_a_url_is_completed_and_its_host_found(asked_for, url, host):
    assert page_address(asked_for) == (url, host)


@pytest.mark.parametrize(
    "url",
    [
        *("", "file:///etc/passwd", "ftp://example.com", "mailto:a@example.com", "http:10.0.0.1"),
        *("http:///10.0.0.1", "http://example.com\\@10.0.0.1", "http://10.0.0.1\\.example.com"),
        *("http://10.0.0.%31", "http://10.0.0.1 .example.com", "http://10.0.0.1\t.example.com"),
        *("http://example.com＠10.0.0.1", "http://10.0.0.1／.example.com", "http://[fe80::1%25a]"),
        *("http://example.com/\r\nCookie: a", "http://example.com:80:90", "http://a.com/\ud800"),
    ],
    ids=ascii,
)
def test_a_url_that_parsers_could_read_differently_is_refused(url):
    assert page_address(url).reason.code == "page_no_address"


@pytest.mark.parametrize("url", ["http://me:marker@example.com", "marker@example.com/a"])
def test_a_url_with_a_user_is_refused_and_not_quoted(url):
    reason = page_address(url).reason
    assert reason.code == "page_has_password"
    assert "marker" not in reason


@pytest.mark.parametrize(("fragment", "same"), [("#usage", True), ("#/b", False), ("#!b", False)])
def test_a_fragment_names_another_page_only_as_a_route(fragment, same):
    assert (page_address(f"example.com/a{fragment}").page == "https://example.com/a") == same
