"""Whether a URL may hold a secret, as a signed link or a link to reset a password does.

This errs towards yes: such a URL is still read from this machine, or by a vendor that is named.
"""

import re
from urllib.parse import unquote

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
_HEX = re.compile(r"[0-9a-f-]+", re.IGNORECASE)
_TRACKING = re.compile(r"utm_\w+|\w*clid|srsltid|spm\w*")
_RUN = re.compile(r"[A-Za-z0-9_+-]{16,}")
# Words seldom change between digits, small letters and capitals. Random text does so all the time.
_CHANGE = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_FEWEST_CHANGES = 5
_MOST_HYPHENS = 4
"""As in a UUID. With more, it is a title or a name."""
_SHORTEST_KEY_IN_A_PATH = 24
"""Many sites have random ids of up to 22 characters in their ordinary addresses."""


def may_hold_secret(url: str) -> bool:
    written = _ORIGIN.sub("", url, 1)
    path, _, query = written.partition("#")[0].partition("?")
    if _SECRET_STEP.search(path) and _random_runs(unquote(written)):
        return True
    parameters = _PARAMETER.findall(f"{written}#{unquote(written)}")
    if any(_is_secret(unquote(name), unquote(value)) for name, value in parameters):
        return True
    if "=" not in query.rstrip("=") and _random_runs(query):
        return True
    runs = _random_runs(unquote(path))
    return any(len(run) >= _SHORTEST_KEY_IN_A_PATH and _has_both_cases(run) for run in runs)


def _is_secret(name: str, value: str) -> bool:
    if _PUBLIC_CODE.fullmatch(name):
        return False
    if any(_SECRET_WORD.fullmatch(word.lower()) for word in (name, *_WORD.findall(name))):
        return True
    if _TRACKING.fullmatch(name) or (_PUBLIC_ID.fullmatch(name) and _HEX.fullmatch(value)):
        return False
    return bool(_random_runs(value))


def _random_runs(text: str) -> list[str]:
    return [
        run
        for run in _RUN.findall(text)
        if run.count("-") <= _MOST_HYPHENS
        and len(_CHANGE.findall(run)) >= max(_FEWEST_CHANGES, len(run) // 6)
    ]


def _has_both_cases(text: str) -> bool:
    """More than the one capital of a word beside a hash."""
    return sum(map(str.isupper, text)) > 2 and any(map(str.islower, text))
