"""The tokens of the owner's own programs, which `admin-token.json` holds in the clear.

The admin token administers. The others only search and read pages: there is one for the owner,
and one for each connected agent that uses the gateway. Deleting the file replaces them all.
"""

import hmac
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from searchpool.config.home import Home

OWNER = "local"


class OwnToken(NamedTuple):
    secret: str
    created_at: int
    fetch: bool = False
    """The agent was connected with `--fetch`, so it may use `direct` without `direct_fetch`."""
    revoked: bool = False
    """A revoked token stays in the file, so that a refusal can name it."""


class OwnTokens(NamedTuple):
    admin: str
    by_name: dict[str, OwnToken]
    saved: bool = True
    """False if the tokens were derived just now, and the file does not list them yet."""

    def valid(self, name: str) -> OwnToken | None:
        token = self.by_name.get(name)
        return None if token is None or token.revoked else token


def read_own_tokens(home: Home) -> OwnTokens | None:
    """The tokens in the file, or None if it is missing or unusable."""
    try:
        stored = json.loads(_file(home).read_bytes())
        if not (isinstance(admin := stored["token"], str) and admin and admin.isascii()):
            return None
        if "clients" not in stored:
            return _first_tokens(home, admin)
        by_name = {name: OwnToken(**token) for name, token in stored["clients"].items()}
        return OwnTokens(admin, by_name) if OWNER in by_name else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def read_admin_token(home: Home) -> str | None:
    tokens = read_own_tokens(home)
    return tokens.admin if tokens else None


def own_tokens(home: Home) -> OwnTokens:
    """The tokens, first saved if their file is missing or outdated. Raises `ConfigError`."""
    if (tokens := read_own_tokens(home)) and tokens.saved:
        return tokens
    with _editing(home) as tokens:
        return tokens


def new_secret(name: str) -> str:
    return f"sp-{name}-{os.urandom(20).hex()}"


def grant(home: Home, name: str, secret: str, *, fetch: bool = False) -> None:
    with _editing(home) as tokens:
        old = tokens.valid(name)
        created_at = old.created_at if old and old.secret == secret else int(time.time())
        tokens.by_name[name] = OwnToken(secret, created_at, fetch)


def revoke(home: Home, name: str) -> None:
    """Revoke a token, if there is one. The owner's is replaced by a new one."""
    if name == OWNER:
        grant(home, OWNER, new_secret(OWNER))
    elif (tokens := read_own_tokens(home)) and tokens.valid(name):
        with _editing(home) as tokens:
            if token := tokens.valid(name):
                tokens.by_name[name] = token._replace(revoked=True)


def proof(admin_token: str, challenge: str, host: str, port: int) -> str:
    """A signature which shows that the listener at this address knows the admin token.

    The address is the socket's own, so a stranger cannot pass the challenge on to a real gateway.
    """
    return _sign(admin_token, f"proof {challenge} {host} {port}")


@contextmanager
def _editing(home: Home) -> Iterator[OwnTokens]:
    from searchpool.config.files import locked, write_atomically

    with locked(file := _file(home)):
        tokens = read_own_tokens(home) or _first_tokens(home, new_secret("admin"))
        yield tokens
        clients = {name: token._asdict() for name, token in tokens.by_name.items()}
        stored = {"version": 1, "token": tokens.admin, "clients": clients}
        write_atomically(file, json.dumps(stored, indent=2))


def _first_tokens(home: Home, admin: str) -> OwnTokens:
    """Tokens for a file that lists none yet: the owner's, and one for each connected agent.

    Earlier releases derived an agent's token in this way, and Kimi Code's settings still hold it.
    """
    now = int(time.time())
    by_name = {OWNER: OwnToken(f"sp-{OWNER}-{_sign(admin, OWNER)[:40]}", now)}
    for host in "dsh", "pi", "claude-code", "kimi", "hermes":
        with suppress(OSError, ValueError, AttributeError):
            record = json.loads((home.config_dir / f"connected-{host}.json").read_bytes())
            # Release 0.1.0 wrote no `mcp_only`, and gave Claude Code only the MCP server.
            if not record.get("mcp_only", host == "claude-code"):
                fetch = bool(record.get("fetch"))
                claim = f"{host}-{'fetch' if fetch else 'search'}"
                secret = f"sp-host-{claim}-{_sign(admin, f'host {claim}')[:40]}"
                by_name[host] = OwnToken(secret, now, fetch)
    return OwnTokens(admin, by_name, saved=False)


def _file(home: Home) -> Path:
    return home.state_dir / "admin-token.json"


def _sign(admin_token: str, text: str) -> str:
    return hmac.digest(admin_token.encode(), text.encode(), "sha256").hex()
