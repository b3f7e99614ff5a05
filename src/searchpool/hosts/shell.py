"""The variables that searches take from the user's shell, which a process started by a host lacks.

`connect` stores them in `credentials.env`, and the last `disconnect` takes the proxy out again.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from searchpool.config import resolve
from searchpool.config.credentials import Variables
from searchpool.config.edit import Draft, edit
from searchpool.config.files import write_atomically
from searchpool.config.home import Home
from searchpool.config.keys import KeyList, key_lists
from searchpool.config.proxies import PROXY_VARIABLES, proxy_variables
from searchpool.hosts.connect import read_stored

_LOGIN = re.compile(r"^(\w+://)?.*@")
_PROXY_RECORD = "connected-proxy.json"
_HAS_PASSWORD = re.compile(r"@|[?&]password=")


@dataclass(frozen=True, slots=True)
class ShellOnly:
    """The variables that affect a search and are in none of searchpool's files."""

    keys: dict[str, str] = field(repr=False)
    settings: dict[str, str] = field(repr=False)
    proxies: dict[str, str] = field(repr=False)
    """All of the shell's proxy variables, if they differ from the stored ones."""
    unlisted: list[KeyList]
    """The providers that are set up only by a variable of the shell."""

    @property
    def secrets(self) -> list[str]:
        """The names of the variables that are stored only with the user's consent."""
        others = self.settings | self.proxies
        return [*self.keys, *(name for name in others if _HAS_PASSWORD.search(others[name]))]

    @property
    def names(self) -> list[str]:
        return [*self.keys, *self.settings, *self.proxies]


def find_shell_only(draft: Draft) -> ShellOnly:
    config = draft.config()
    keys, settings, unlisted = dict[str, str](), dict[str, str](), []
    for name, key_list in key_lists(draft).items():
        found = dict(_keys(key_list, draft.variables))
        if found and not key_list.is_written:
            unlisted.append(key_list)
        if key_list.entries and config.allows(name):
            keys |= found
            table = config.providers.get(name)
            for setting, variable in key_list.provider.setting_variables.items():
                if not table or setting not in table.model_fields_set:
                    settings |= _unstored(variable, draft.variables)
    if not config.state_url:
        settings |= _unstored(resolve.STATE_URL_VARIABLE, draft.variables)
    proxies, stored = map(proxy_variables, (draft.variables.environ, draft.variables.stored))
    matters = not config.proxy and proxies.keys() - {"no"} and proxies != stored
    named = {f"{kind.upper()}_PROXY": value for kind, value in proxies.items() if matters}
    return ShellOnly(keys, settings, named, unlisted)


def carry_over(draft: Draft, *, with_secrets: bool, dry_run: bool) -> dict[Path, list[str]]:
    """Store the shell's variables in the draft, and return a description of each file's changes."""
    shell = find_shell_only(draft)
    withheld = [] if with_secrets else shell.secrets
    values = {n: value for n, value in (shell.keys | shell.settings).items() if n not in withheld}
    # Store a proxy even without its password: a refusal is better than bypassing it unnoticed.
    proxies = {
        name: _LOGIN.sub(r"\1", value) if name in withheld else value
        for name, value in shell.proxies.items()
    }
    if proxies and proxy_variables(proxies) != proxy_variables(draft.variables.stored):
        if not dry_run:
            _remember_proxy(draft, proxies)
        for name in _stored_proxy(draft).keys() - proxies.keys():
            draft.forget(name)
        values |= proxies
    for name, value in values.items():
        draft.store(name, value)
    unlisted = find_shell_only(draft).unlisted
    for key_list in unlisted:
        key_list.write_out()
    return {
        draft.home.credentials_file: [f"store {name}" for name in values],
        draft.home.config_file: [f"add providers.{each.provider.name}.keys" for each in unlisted],
    }


def _keys(key_list: KeyList, variables: Variables) -> Iterator[tuple[str, str]]:
    provider = key_list.provider
    for entry in key_list.entries:
        name = resolve.key_variable(provider, entry)
        if name and resolve.find_secrets(provider, entry, variables)[1] == "environment":
            yield name, ",".join(resolve.keys_for(provider, variables.environ[name]))
        if (endpoint := resolve.endpoint_variable(provider, entry)) and not entry.stored_only:
            yield from _unstored(endpoint, variables).items()


def _unstored(name: str, variables: Variables) -> dict[str, str]:
    value = variables.value(name)
    return {name: value} if value and not variables.value(name, stored_only=True) else {}


class _ProxyRecord(BaseModel):
    """The proxy variables in `credentials.env`, before and after `connect` changed them."""

    version: Literal[1] = 1
    before: dict[str, str]
    after: dict[str, str]


def restore_proxy(home: Home, *, dry_run: bool) -> list[str]:
    """Undo `connect`'s change of the proxy, unless it was edited since. Describe the changes."""
    file, details = home.config_dir / _PROXY_RECORD, []
    record = read_stored(_ProxyRecord, file)
    if record is None:
        return []
    with edit(home, dry_run=dry_run) as draft:
        if _stored_proxy(draft) == record.after:
            for name in sorted(record.after.keys() - record.before.keys()):
                draft.forget(name)
                details.append(f"remove {name}")
            for name, value in record.before.items():
                draft.store(name, value)
                details.append(f"restore {name}")
    if not dry_run:
        file.unlink(missing_ok=True)
    return details


def _remember_proxy(draft: Draft, new: dict[str, str]) -> None:
    file, present = draft.home.config_dir / _PROXY_RECORD, _stored_proxy(draft)
    earlier = read_stored(_ProxyRecord, file)
    original = earlier.before if earlier and earlier.after == present else present
    write_atomically(file, _ProxyRecord(before=original, after=new).model_dump_json(indent=2))


def _stored_proxy(draft: Draft) -> dict[str, str]:
    return {n: value for n, value in draft.variables.stored.items() if n in PROXY_VARIABLES}
