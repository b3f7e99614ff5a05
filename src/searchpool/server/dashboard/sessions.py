"""Signing a browser in without showing it the admin token.

`searchpool dashboard` puts a code in the page's address. The page trades it, once, for a session.
Both are signed with the admin token, so every worker can check them and none has to keep them.
"""

import hmac
import multiprocessing
import re
import secrets
import time

CODE_SECONDS = 300
SESSION_SECONDS = 7 * 86_400

_SIGNED = re.compile(r"(?P<claim>(?P<expiry>[0-9]{1,12})\.[0-9a-f]+)\.(?P<signature>[0-9a-f]+)")


def sign_in_url(gateway_url: str, admin_token: str) -> str:
    """The code is in the fragment, which a browser sends to no server."""
    return f"{gateway_url}/#code={_issue(admin_token, 'code', CODE_SECONDS)}"


def is_code(text: str, admin_token: str) -> bool:
    return _holds(text, admin_token, "code")


def new_session(admin_token: str) -> str:
    return _issue(admin_token, _session_purpose(), SESSION_SECONDS)


def is_session(text: str, admin_token: str) -> bool:
    return _holds(text, admin_token, _session_purpose())


def _session_purpose() -> str:
    """A session ends with its gateway, since an open page talks to whatever takes the port next."""
    gateway = multiprocessing.parent_process() or multiprocessing.current_process()
    return f"session {gateway.pid}"


def _issue(admin_token: str, purpose: str, seconds: int) -> str:
    claim = f"{int(time.time()) + seconds}.{secrets.token_hex(6)}"
    return f"{claim}.{_signature(admin_token, purpose, claim)}"


def _holds(text: str, admin_token: str, purpose: str) -> bool:
    parts = _SIGNED.fullmatch(text)
    if not parts or int(parts["expiry"]) < time.time():
        return False
    return hmac.compare_digest(parts["signature"], _signature(admin_token, purpose, parts["claim"]))


def _signature(admin_token: str, purpose: str, claim: str) -> str:
    message = f"dashboard {purpose} {claim}".encode()
    return hmac.digest(admin_token.encode(), message, "sha256").hex()[:32]
