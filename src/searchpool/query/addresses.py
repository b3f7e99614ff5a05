"""Which hosts are public, and which URLs may hold a secret. Pure functions, which open nothing."""

import re
import socket
from collections.abc import Sequence
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any, Literal
from urllib.parse import unquote

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_LOCAL_SUFFIXES = frozenset(
    {"arpa", "corp", "home", "internal", "intranet", "lan", "local", "localdomain", "localhost"}
)
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Oracle's and Azure's instance metadata, which `is_global` lets through.
_CLOUD_INTERNAL = IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32")
# Clash and Surge answer every name from this range, and resolve it themselves on connection.
_STAND_INS = IPv4Network("198.18.0.0/15")
_STAND_INS_V6 = IPv6Network("fc00::/7")
# Teredo. China's firewall forges its answers for blocked sites from this range.
_FORGED = IPv6Network("2001::/32")

_ORIGIN = re.compile(r"[^/]*//[^/?#]*")
# Also inside another parameter's value, which may be a whole URL.
_PARAMETER = re.compile(r"[?&;#]([^?&;#=/]*)=([^?&;#]+)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_WORD = re.compile(
    r".*(token|secret|signature|passw|passcode|passphrase|credential|session|sessid|ticket).*"
    r"|(api|app|access|auth|private|licen[cs]e|share|resource|rl)?(key|code)|o?auth(id|\w*ation)?"
    r"|sig|sign|hmac|jwt|bearer|otp|pin|pass|pwd?|sid|nonce|saml|assertion|sso|invite"
)
_PUBLIC_CODE = re.compile(r"(country|lang|language|zip|post|postal|city|stock)[_-]?code", re.I)
# A whole step of the path, of up to three words, unlike an article's title.
_SECRET_STEP = re.compile(
    r"/(\w+[-_])?(tokens?|secrets?|reset|password|verify|verification|confirm(ation)?|activate"
    r"|activation|invite|invitations?|magic|login|o?auth|(web)?hooks?|unsubscribe|private|signed"
    r"|sessions?|share[ds]?|download|keys?|t(?=/sp-)|v\d)([-_]\w+)?(?=[/.]|$)",
    re.IGNORECASE,
)
# Hashes and ids that say which page is meant. `sn` and `chksm` are WeChat's.
_PUBLIC_ID = re.compile(
    r"((page|doc|post|item|article|product|paper|news|video)_?)?(uu)?id|sn|chksm|commit|ref|rev"
    r"|revision|sha|h|v",
    re.IGNORECASE,
)
_TRACKING = re.compile(r"utm_\w+|\w*clid|srsltid|spm\w*")
# Words seldom change between digits, small letters and capitals. Random text does so all the time.
_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_FEWEST_CHANGES = 5
_MOST_HYPHENS = 4
"""A UUID has this many. Text with more hyphens is a title or a name."""
_SHORTEST_KEY_IN_A_PATH = 24
"""Many sites have random ids of up to 22 characters in their ordinary addresses."""


def literal(host: str) -> Address | None:
    """The address that a host spells out, also as `2130706433`, `0x7f.1` or `127.1`."""
    host = host.strip("[]").rstrip(".")
    try:
        return ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return None


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    if address.version == 6:
        return address.is_global and address in _GLOBAL_UNICAST
    internal = any(address in network for network in _CLOUD_INTERNAL)
    return address.is_global and not (address.is_multicast or internal)


def is_private_host(host: str, answers: Sequence[Address] = ()) -> bool:
    """Whether a host is private, by how it is written or by what its name resolved to.

    `0.0.0.0` is how a resolver blocks a public name, and so is no sign of a private one.
    """
    if address := literal(host):
        return not is_public(address)
    real = [answer for answer in answers if not answer.is_unspecified]
    return _is_local_name(host) or bool(real and not reachable(host, real, ()))


def exposure(
    host: str, answers: Sequence[Address], *, proxied: bool
) -> Literal["public", "private", "unknown"]:
    """Only a public host's URLs may go to a vendor.

    A proxy or Clash keeps a name's address from this machine. Then the name's suffix decides.
    """
    if address := literal(host):
        return "public" if is_public(address) else "private"
    real = [a for a in _without_forged(answers) if not (a.is_unspecified or a in _STAND_INS)]
    if _is_local_name(host) or not all(map(is_public, real)):
        return "private"
    return "public" if (answers or proxied) and _suffixes().publicsuffix(host) else "unknown"


def reachable(host: str, answers: Sequence[Address], allowed: Sequence[Network]) -> list[Address]:
    """The host's addresses to which a connection may be made."""
    local = _is_local_name(host)
    return [
        address
        for address in answers
        if any(_unwrapped(address) in network for network in allowed)
        or (not local and (is_public(address) or (address in _STAND_INS and not literal(host))))
    ]


def may_go_through_proxy(host: str, answers: Sequence[Address], allowed: Sequence[Network]) -> bool:
    """The proxy picks the address, so all must be allowed. A name may resolve only there."""
    if not (answers := _without_forged(answers)):
        return not is_private_host(host)
    return len(reachable(host, answers, allowed)) == len(answers)


def _without_forged(answers: Sequence[Address]) -> list[Address]:
    """Clash's IPv6 stand-ins look private, and are known only by the IPv4 ones beside them."""
    has_stand_ins = any(address in _STAND_INS for address in answers)
    return [a for a in answers if not (a in _FORGED or (has_stand_ins and a in _STAND_INS_V6))]


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)


def _is_local_name(host: str) -> bool:
    """Also `10.0.0.08`, which is no address here, but is one to a more lenient parser."""
    name, _, suffix = host.rstrip(".").lower().rpartition(".")
    return not literal(host) and (not name or suffix in _LOCAL_SUFFIXES or suffix[:1].isdigit())


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one leads to, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def may_hold_secret(url: str) -> bool:
    """This errs towards yes, since such a URL can still be read by `direct` or a named vendor."""
    written = _ORIGIN.sub("", url, 1)
    path, _, query = written.partition("#")[0].partition("?")
    parameters = _PARAMETER.findall(f"{written}#{unquote(written)}")
    return bool(
        (_SECRET_STEP.search(path) and _random_runs(unquote(written)))
        or any(_is_secret(unquote(name), unquote(value)) for name, value in parameters)
        or ("=" not in query.rstrip("=") and _random_runs(query))
        or any(map(_is_key, _random_runs(unquote(path))))
    )


def _is_secret(name: str, value: str) -> bool:
    if _PUBLIC_CODE.fullmatch(name):
        return False
    if any(_SECRET_WORD.fullmatch(word.lower()) for word in (name, *_WORD.findall(name))):
        return True
    is_id = _PUBLIC_ID.fullmatch(name) and re.fullmatch("[0-9a-fA-F-]+", value)
    return not (is_id or _TRACKING.fullmatch(name)) and bool(_random_runs(value))


def _random_runs(text: str) -> list[str]:
    return [
        run
        for run in re.findall("[A-Za-z0-9_+-]{16,}", text)
        if run.count("-") <= _MOST_HYPHENS
        and len(_CHANGE.findall(run)) >= max(_FEWEST_CHANGES, len(run) // 6)
    ]


def _is_key(run: str) -> bool:
    """A key has both cases, and more than the one capital of a word beside a hash."""
    has_both_cases = sum(map(str.isupper, run)) > 2 and any(map(str.islower, run))
    return has_both_cases and len(run) >= _SHORTEST_KEY_IN_A_PATH
