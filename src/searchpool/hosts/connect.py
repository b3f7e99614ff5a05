"""Connecting and disconnecting a host: plan the writes first, then make all of them or none.

`plan_connect` and `plan_disconnect` return a `Plan`, which can describe or apply itself. A `Record`
keeps each file's text from before the connection, so that it can be restored to the byte.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from searchpool.config import own_tokens
from searchpool.config.files import locked, once_not_in_use, write_atomically
from searchpool.config.home import Home
from searchpool.errors import ConfigError
from searchpool.hosts import Change, Context, Copy, Edit, Host
from searchpool.hosts.syntax import ABSENT, Document, Keys, Syntax, read_exactly

StoredT = TypeVar("StoredT", bound=BaseModel)


class Touched(BaseModel):
    """One file that `connect` wrote."""

    path: Path
    before: str | None
    """The text without our changes, or None if there was no file."""
    after: str
    settings: list[Keys] | None = None
    """The settings that we wrote. None if the whole file is ours."""
    owned: list[Keys] = []

    def undone(self, text: str | None, syntax: Syntax) -> str | None:
        """The file's text with our changes taken out, given that it now holds `text`.

        If the user has edited the file since, only the settings that we wrote are reverted. None
        means that the file should be deleted.
        """
        if text == self.after or self.settings is None:
            return self.before
        if text is None:
            return None
        versions = self.before, self.after, text
        before, after, now = (Document(self.path, syntax, version) for version in versions)
        for keys in reversed(self.settings):
            value = now.get(*keys)
            if value == after.get(*keys) or (keys in self.owned and value is not ABSENT):
                now = now.with_setting(keys, before.get(*keys))
                # Remove the tables and lists of our making that are now empty.
                for outer in (keys[:depth] for depth in reversed(range(1, len(keys)))):
                    if now.get(*outer) in ({}, []) and before.get(*outer) is ABSENT:
                        now = now.with_setting(outer, ABSENT)
        emptied = self.before is None and not now.text.strip("{}[] \t\r\n")
        return None if emptied else now.text


class Record(BaseModel):
    """What `connect` did for one host, as stored in `connected-HOST.json`."""

    version: Literal[1] = 1
    provider: str | None = None
    fetch: bool = False
    mcp_only: bool = True
    """Release 0.1.0 stored no such field, and gave a host the MCP server wherever it could."""
    files: list[Touched] = []
    folders: list[Path] = []
    """The folders that we made."""


@dataclass(frozen=True, slots=True)
class Write:
    """A change of one file's text from `old` to `new`. None stands for a missing file."""

    path: Path
    old: str | None = field(repr=False)
    new: str | None = field(repr=False)
    details: Sequence[str] = ()
    private: bool = False

    def make(self) -> None:
        if read_exactly(self.path, limited=False) != self.old:
            raise ConfigError(f"{self.path} was changed just now by another program. Try again.")
        if self.new is None:
            once_not_in_use(lambda: self.path.resolve().unlink(missing_ok=True))
        else:
            write_atomically(self.path, self.new, private=self.private)


@dataclass(frozen=True, slots=True)
class Plan:
    host: Host
    context: Context
    writes: list[Write]
    record: Write
    folders: list[Path]
    """The folders that `connect` created. Each is removed once it is empty."""

    def describe(self, *, done: bool) -> Iterator[str]:
        """Describe the changes without their values, which may be secret."""
        for write in self.writes:
            verb = "create" if write.old is None else "delete" if write.new is None else "change"
            yield f"{verb.capitalize()}d {write.path}" if done else f"Would {verb} {write.path}"
            yield from (f"  {detail}" for detail in write.details)

    def apply(self) -> None:
        # Write the record first and delete it last, so that even a crash can be undone.
        leaving = self.record.new is None
        writes = [*self.writes, self.record] if leaving else [self.record, *self.writes]
        with locked(self.record.path), ExitStack() as rollback:
            rollback.callback(self._remove_empty_folders)
            if leaving:  # Revoke first, so that a failure leaves no unrecorded token.
                own_tokens.revoke(self.context.home, self.host.name)
            for write in writes:
                if write.old != write.new:
                    write.make()
                    rollback.callback(replace(write, old=write.new, new=write.old).make)
            if not leaving:
                self._set_token()
            rollback.pop_all()
        self._remove_empty_folders()

    def _set_token(self) -> None:
        context, name = self.context, self.host.name
        if self.host.uses_gateway and not context.mcp_only:
            own_tokens.grant(context.home, name, context.token, fetch=context.fetch)
        else:
            own_tokens.revoke(context.home, name)

    def _remove_empty_folders(self) -> None:
        for folder in sorted(self.folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()


def plan_connect(host: Host, context: Context) -> Plan:
    tokens = own_tokens.read_own_tokens(context.home)
    token = tokens.valid(host.name) if tokens else None
    context = replace(context, token=token.secret if token else own_tokens.new_secret(host.name))
    return _plan(host, context, host.plan(context))


def plan_disconnect(host: Host, context: Context) -> Plan:
    plan = _plan(host, context, changes=())
    return replace(plan, record=replace(plan.record, new=None))


def record_file(home: Home, host: str) -> Path:
    return home.config_dir / f"connected-{host}.json"


def read_stored(kind: type[StoredT], path: Path) -> StoredT | None:
    text = read_exactly(path, limited=False)
    try:
        return None if text is None else kind.model_validate_json(text)
    except ValidationError:
        raise ConfigError(
            f"{path} is damaged, or was written by a newer searchpool. Upgrade, or delete it "
            "and take searchpool out of the host's settings by hand."
        ) from None


def _plan(host: Host, context: Context, changes: Iterable[Change]) -> Plan:
    """Plan the changes, and the removal of whatever else an earlier `connect` wrote."""
    path = record_file(context.home, host.name)
    earlier = read_stored(Record, path) or Record()
    stale = {touched.path: touched for touched in earlier.files}
    record = Record(provider=context.provider, fetch=context.fetch, mcp_only=context.mcp_only)
    writes = []
    for change in changes:
        text, syntax = read_exactly(change.path), host.syntax_of(change.path)
        touched = _touch(change, text, stale.pop(change.path, None), syntax)
        record.files.append(touched)
        details = _details(touched, text, touched.after, syntax, undoing=False)
        private = isinstance(change, Edit) and change.private
        writes.append(Write(change.path, text, touched.after, details, private))
    writes += (_undo(host, touched) for touched in reversed(stale.values()))
    missing = {folder for f in record.files for folder in f.path.parents if not folder.exists()}
    record.folders = sorted(missing.union(earlier.folders))
    old, new = read_exactly(path, limited=False), record.model_dump_json(indent=2)
    changing = [write for write in writes if write.old != write.new]
    return Plan(host, context, changing, Write(path, old, new, private=True), record.folders)


def _touch(change: Change, text: str | None, earlier: Touched | None, syntax: Syntax) -> Touched:
    """Apply a change to the file as it was before any earlier `connect`."""
    before = earlier.undone(text, syntax) if earlier else text
    if isinstance(change, Copy):
        return Touched(path=change.path, before=before, after=change.text)
    document = Document(change.path, syntax, before)
    for keys, value in change.settings.items():
        document = document.with_setting(keys, value)
    in_place = text is not None and Document(change.path, syntax, text).data == document.data
    return Touched(
        path=change.path,
        before=before,
        after=text if text and in_place else document.text,
        settings=list(change.settings),
        owned=[change.own_entry] if change.own_entry else [],
    )


def _undo(host: Host, touched: Touched) -> Write:
    text, syntax = read_exactly(touched.path), host.syntax_of(touched.path)
    undone = touched.undone(text, syntax)
    return Write(touched.path, text, undone, _details(touched, text, undone, syntax, undoing=True))


def _details(
    touched: Touched, old: str | None, new: str | None, syntax: Syntax, *, undoing: bool
) -> list[str]:
    """What happens to each of our settings, unless the whole file goes."""
    was, will = Document(touched.path, syntax, old), Document(touched.path, syntax, new)
    details = []
    for keys in touched.settings or ():
        if new is not None and was.get(*keys) != will.get(*keys):
            verb = "restore" if undoing else "add" if was.get(*keys) is ABSENT else "replace"
            details.append(f"{'remove' if will.get(*keys) is ABSENT else verb} {'.'.join(keys)}")
    return details
