"""The one secret that a gateway shares with its owner's programs, and what is derived from it."""

import hmac
import json
from pathlib import Path

from searchpool.config.home import Home

FORMAT = 1


def admin_token_file(home: Home) -> Path:
    return home.state_dir / "admin-token.json"


def read_admin_token(home: Home) -> str | None:
    """None if there is no usable file. The gateway then writes a new one."""
    try:
        token = json.loads(admin_token_file(home).read_bytes())["token"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return token if isinstance(token, str) and token and token.isascii() else None


def make_admin_token(home: Home) -> str:
    """Of all who call this at once, one writes the token. Raises `ConfigError`."""
    import secrets

    from searchpool.config.files import locked, write_atomically

    with locked(file := admin_token_file(home)):
        if written_meanwhile := read_admin_token(home):
            return written_meanwhile
        token = f"sp-admin-{secrets.token_hex(24)}"
        write_atomically(file, json.dumps({"version": FORMAT, "token": token}))
        return token


def search_token(admin_token: str) -> str:
    """The token with which hosts on this machine search. It opens no admin route."""
    return f"sp-local-{_sign(admin_token, 'search')[:40]}"


def proof(admin_token: str, challenge: str, host: str, port: int) -> str:
    """Shows that the listener at this very address knows the admin token.

    The address is the socket's own, so a stranger cannot pass the challenge on to a real gateway.
    """
    return _sign(admin_token, f"proof {challenge} {host} {port}")


def _sign(admin_token: str, text: str) -> str:
    return hmac.digest(admin_token.encode(), text.encode(), "sha256").hex()
