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
    keys, settings = dict[str, str](), dict[str, str]()
    for name, key_list in key_lists(draft).items():
        if key_list.entries and config.allows(name):
            keys.update(_keys(key_list, draft.variables))
            table = config.providers.get(name)
            for setting, variable in key_list.provider.setting_variables.items():
                if not table or setting not in table.model_fields_set:
                    settings |= _unstored(variable, draft.variables)
    if not config.state_url:
        settings |= _unstored(resolve.STATE_URL_VARIABLE, draft.variables)
    proxies, stored = proxy_variables(draft.variables.environ), proxy_variables(draft.stored)
    matters = not config.proxy and proxies.keys() - {"no"} and proxies != stored
    named = {f"{kind.upper()}_PROXY": value for kind, value in proxies.items() if matters}
    return ShellOnly(keys, settings, named)


def carry_over(draft: Draft, *, with_secrets: bool, dry_run: bool) -> dict[Path, list[str]]:
    """Store the shell's variables in the draft, and return a description of each file's changes."""
    shell = find_shell_only(draft)
    withheld = [] if with_secrets else shell.secrets
    values = {n: value for n, value in (shell.keys | shell.settings).items() if n not in withheld}
    draft.stored.update(values)
    details = [f"store {name}" for name in values]
    # Store a proxy even without its password: a refusal is better than bypassing it unnoticed.
    proxies = {
        name: _LOGIN.sub(r"\1", value) if name in withheld else value
        for name, value in shell.proxies.items()
    }
    if proxies and proxy_variables(proxies) != proxy_variables(draft.stored):
        if not dry_run:
            _remember_proxy(draft, proxies)
        details += _replace_proxy(draft, proxies)
    # List the providers that are still set up only by a variable of the shell.
    lists = key_lists(draft).values()
    unlisted = [each for each in lists if not each.is_written and any(_keys(each, draft.variables))]
    for key_list in unlisted:
        key_list.write_out()
    return {
        draft.home.credentials_file: details,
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
    file = home.config_dir / _PROXY_RECORD
    if not (record := read_stored(_ProxyRecord, file)):
        return []
    with edit(home, dry_run=dry_run) as draft:
        is_as_left = _stored_proxy(draft) == record.after
        details = _replace_proxy(draft, record.before) if is_as_left else []
    if not dry_run:
        file.unlink(missing_ok=True)
    return details


def _remember_proxy(draft: Draft, new: dict[str, str]) -> None:
    file, present = draft.home.config_dir / _PROXY_RECORD, _stored_proxy(draft)
    earlier = read_stored(_ProxyRecord, file)
    original = earlier.before if earlier and earlier.after == present else present
    write_atomically(file, _ProxyRecord(before=original, after=new).model_dump_json(indent=2))


def _replace_proxy(draft: Draft, new: dict[str, str]) -> list[str]:
    removed = sorted(_stored_proxy(draft).keys() - new.keys())
    for name in removed:
        del draft.stored[name]
    draft.stored.update(new)
    return [f"remove {name}" for name in removed] + [f"store {name}" for name in new]


def _stored_proxy(draft: Draft) -> dict[str, str]:
    return {name: value for name, value in draft.stored.items() if name in PROXY_VARIABLES}
