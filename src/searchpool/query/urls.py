"""URLs and domain filters: which page a URL names, and which pages a filter lets through.

A filter comes as a list of domains, or as `site:` and `-site:` operators in the query.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import accumulate
from urllib.parse import quote, unquote, unquote_to_bytes

from searchpool.messages import Message
from searchpool.query.locale import country_code

MAX_URL_CHARS = 8192
_MAX_HOST_CHARS = 253
# Encoding a name takes time in the square of its length.
_MAX_UNICODE_HOST_CHARS = 64
_MOST_PARAMETERS_READ = 100

# A backslash ends the authority, as it does in a browser, so that no filter reads another host.
_WEB_URL = re.compile(
    r"https?://(?:[^/\\?#@]*@)?([^/\\?#@:\[\]]+|\[[0-9a-f:.]+\])(?::([0-9]{0,5}))?"
    r"([/\\][^?#]*)?(?:\?([^#]*))?(?:#(.*))?",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)
# Most URLs are of this form. Only a `www.` and a last slash keep them from being canonical.
_SIMPLE_URL = re.compile(
    r"https?://((?:www\.)?+((?:[a-z0-9-]{1,40}\.){1,4}[a-z]{2,24}))((?:/++[\w.~+,:-]++)*+)/*+",
    re.ASCII,
)
_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
_ESCAPED_SEPARATOR = re.compile("%(2F|3D)", re.IGNORECASE)
_TRACKING = re.compile(r"(?:utm_\w+|gclid|fbclid|msclkid|mc_[ce]id|srsltid|spm)(?:=|$)")

_PARTS = re.compile(r"(?:site[:：]\s*)?([a-z][a-z0-9+.-]*://|//)?([^/?#]*)([^?#*]*)", re.IGNORECASE)
_DOMAIN = re.compile(r"(?:(?!-)[a-z0-9_-]{1,63}\.)*(?:[a-z]{2,63}|xn--[a-z0-9-]{1,59})")
# A port or path must not swallow a second entry, as in `a.com/docs,b.com`.
_SEVERAL = re.compile(r"[\s，；、]|[,;|](?:https?:|[a-z0-9-]+\.[a-z])", re.IGNORECASE)
_WORDS_FOR_NONE = "na", "no"
_CHARS_SHOWN = 80
_MOST_STEPS = 16

# `re` compiles this on first use, which most searches never reach.
_OPERATOR = r"""(?ix)
    (?: (?-i:\b(?:OR|AND))\ | \|\ )?
    (?<![a-z0-9_./?&=+"'`“-]) (?P<minus>-|(?-i:NOT)\ )? site[:：] (?P<gap>\ {0,3}) (?:https?://)?
    (?P<host> [a-z0-9_.*-]{0,253}\.[a-z][a-z0-9-]{1,62} | [^\s/,;()，。；、（）]{1,253} ) \.?
    (?P<others> (?:,[a-z0-9.-]{1,253}\.[a-z]{2,63})* )
    (?::[0-9]{1,5})?
    # A step that starts in ASCII ends with it, since Chinese goes on without a space.
    (?P<path> (?: / (?: (?:[!#-'*+\-.0-:=?-~] | \(\w{1,40}\))++ | [^\s/(),;"，。；、（）]*+ ) )*+ )
    [,;，；]?
"""
_BARE_SUFFIX = re.compile(r"[a-z]{2}|com|edu|gov|int|mil|net|org", re.IGNORECASE)
# "my site: example.com is down" is a sentence.
_SITE_AS_NOUN = (" my ", " our ", " your ", " the ", " this ", " a ", " web ")
_LEFT_BEHIND = re.compile(r"\( *\0[ \0]*\)|\0")


def ascii_host(host: str) -> str | None:
    """A host name as DNS has it, or None if it cannot be one."""
    if len(host) > (_MAX_HOST_CHARS if host.isascii() else _MAX_UNICODE_HOST_CHARS):
        return None
    if not host.isascii():
        import idna

        try:
            host = idna.encode(host, uts46=True).decode()
        except UnicodeError:
            return None
    host = host.lower().removesuffix(".")
    return host if _HOST.fullmatch(host) else None


def locate(url: str) -> tuple[str, str] | None:
    """The host and the canonical form of an http(s) URL; None for anything else."""
    if len(url) > MAX_URL_CHARS:
        return None
    if simple := _SIMPLE_URL.fullmatch(url):
        return simple[1], "https://" + simple[2] + simple[3]
    match = _WEB_URL.fullmatch(url)
    if not match or not (host := ascii_host(match[1])):
        return None
    _, port, path, query, fragment = match.groups("")
    page = host.removeprefix("www.")
    if port not in ("", "80", "443"):
        page += f":{port}"
    page += _evenly_escaped(path.rstrip("/"))
    if query.count("&") >= _MOST_PARAMETERS_READ:
        page += f"?{query}"
    elif query and (kept := [p for p in query.split("&") if p and not _TRACKING.match(p)]):
        page += "?" + "&".join(sorted(map(_evenly_escaped, kept)))
    # A single-page site keeps its route in the fragment.
    if fragment.startswith(("/", "!")) and (route := fragment.strip("/!")):
        page += f"#/{route}"
    return host, f"https://{page}"


def path_of(url: str) -> str:
    match = _WEB_URL.fullmatch(url)
    return (match[3] or "").replace("\\", "/") if match else ""


def canonical_url(url: str) -> str:
    """A key that is equal for spellings of one page. It is for comparing, not for visiting."""
    located = locate(url)
    return located[1] if located else url


def _evenly_escaped(part: str) -> str:
    if part.isascii() and "%" not in part:
        return part
    # An escaped slash or equals sign is not the same as a plain one, so it stays escaped.
    decoded = unquote_to_bytes(_ESCAPED_SEPARATOR.sub(r"%25\1", part))
    return quote(decoded, safe="/=+:@,;!$'()*")


def normalize_domain(entry: str) -> str:
    """Reduce an entry to its host, in lower case and ASCII, and its path unless it is a URL.

    `.gov` and `*.gov` name a whole top-level domain. They give `.gov`, and so does `gov`. Any bare
    word but the best-known suffixes is more likely a slip.
    """
    if domain := _as_domain(entry.strip()):
        return domain
    shown = entry.strip().rpartition("@")[2][:_CHARS_SHOWN]  # Before an @ may be a password.
    raise ValueError(Message("domain_form", entry=repr(shown)))


def _as_domain(text: str) -> str | None:
    if len(text) > MAX_URL_CHARS or _SEVERAL.search(text):
        return None
    scheme, authority, path = _parts(text)
    name = authority.rpartition("@")[2].partition(":")[0]
    host = ascii_host(name.removeprefix("*.").strip("."))
    if not (host and _DOMAIN.fullmatch(host)):
        return None
    domain = host if scheme else host + path
    if "." in host:
        return domain
    return f".{domain}" if name.startswith((".", "*.")) or _is_known_suffix(host) else None


def loses_path(entry: str) -> bool:
    """Whether this is a URL with a path, which stands for its whole host all the same."""
    scheme, _, path = _parts(entry)
    return bool(scheme and path)


def is_suffix(domain: str) -> bool:
    """Whether this names a whole top-level domain, which vendors' lists do not take."""
    return domain.startswith(".")


def as_filter(domains: Iterable[str]) -> frozenset[str]:
    """Entries in the form that `covers` looks up."""
    return frozenset(map(_folded, domains))


def covers(domains: Set[str], place: str) -> bool:
    """Whether a host, with or without a path, is one of the entries or lies under one."""
    host, *steps = _folded(place).split("/")
    return any(
        not domains.isdisjoint(accumulate(steps, "{}/{}".format, initial=parent))
        for parent in _parents(host)
    )


def _parts(entry: str) -> tuple[str | None, str, str]:
    """The scheme, the authority, and the path up to any wildcard."""
    parts = _PARTS.match(entry)
    assert parts
    return parts[1], parts[2], parts[3].rstrip("/")


def _folded(place: str) -> str:
    """One spelling for each place, cut to a depth that keeps a lookup cheap."""
    return "/".join(unquote(place).lower().split("/", _MOST_STEPS)[:_MOST_STEPS])


def _is_known_suffix(word: str) -> bool:
    if len(word) == 2:
        return word not in _WORDS_FOR_NONE and bool(country_code(word))
    return bool(_BARE_SUFFIX.fullmatch(word))


def _parents(host: str) -> Iterator[str]:
    while "." in host:
        yield host
        host = host.partition(".")[2]
    yield f".{host}"


@dataclass(frozen=True, slots=True)
class Sites:
    """What a query's operators say."""

    rest: str
    """The query without them."""
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


def read_sites(query: str) -> Sites | None:
    """The operators in a query, if any. One that names no domain is ordinary text."""
    if "site" not in query.lower():
        return None
    include: dict[str, None] = {}
    exclude: dict[str, None] = {}

    def take(match: re.Match[str]) -> str:
        if not (domains := _domains_of(match)):
            return match[0]
        (exclude if match["minus"] else include).update(dict.fromkeys(domains))
        return "\0"

    marked = re.sub(_OPERATOR, take, query)
    if not (include or exclude):
        return None
    rest = " ".join(_LEFT_BEHIND.sub(" ", marked).split())
    return Sites(rest or " ".join(include) or query, tuple(include), tuple(exclude))


def without_sites(query: str) -> str:
    """The words that a query asks about."""
    return sites.rest if (sites := read_sites(query)) else query


def only_these(domains: Sequence[str]) -> str:
    """The term that keeps a search within these domains."""
    terms = " OR ".join(f"site:{domain.removeprefix('.')}" for domain in domains)
    return f"({terms})" if len(domains) > 1 else terms


def not_this(domain: str) -> str:
    """The term that keeps a domain out of a search."""
    return f"-site:{domain.removeprefix('.')}"


def _domains_of(match: re.Match[str]) -> list[str]:
    host = match["host"]
    before = match.string[max(0, match.start() - 6) : match.start()]
    if match["gap"] and f" {before.lower()}".endswith(_SITE_AS_NOUN):
        return []
    if not match["gap"] and _BARE_SUFFIX.fullmatch(host):
        host = f".{host}"
    entries = host + match["others"] + match["path"].rstrip(".:!'")
    try:
        return [normalize_domain(entry) for entry in entries.split(",")]
    except ValueError:
        return []
