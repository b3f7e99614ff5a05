"""Connecting and disconnecting a host: plan the writes first, then make all of them or none.

`plan_connect` and `plan_disconnect` return a `Plan`, which can describe or apply itself. A `Record`
keeps each file's text from before the connection, so that it can be restored to the byte.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from searchpool.config import own_tokens
from searchpool.config.files import locked, write_atomically
from searchpool.config.home import Home
from searchpool.errors import ConfigError
from searchpool.hosts.base import Change, Context, Copy, Edit, Host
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
        before, after, now = (
            Document(self.path, syntax, t) for t in (self.before, self.after, text)
        )
        for keys in reversed(self.settings):
            if now.get(*keys) == after.get(*keys) or (
                keys in self.owned and now.get(*keys) is not ABSENT
            ):
                now = _without_empty_parents(
                    now.with_setting(keys, before.get(*keys)), keys, before
                )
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
    details: tuple[str, ...] = ()
    private: bool = False

    def make(self) -> None:
        if read_exactly(self.path, limited=False) != self.old:
            raise ConfigError(f"{self.path} was changed just now by another program. Try again.")
        if self.new is not None:
            write_atomically(self.path, self.new, private=self.private)
            return
        try:
            self.path.resolve().unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot delete {self.path}: {error.strerror}.") from None

    def inverse(self) -> "Write":
        return Write(self.path, self.new, self.old, private=self.private)


@dataclass(frozen=True, slots=True)
class Plan:
    writes: list[Write]
    """The host's files that change."""
    record: Write
    folders: list[Path]
    """The folders that `connect` created. Each is removed once it is empty."""
    set_token: Callable[[], object] = field(repr=False)
    """Grants the connection's token, or revokes it."""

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
                self.set_token()
            for write in writes:
                if write.old != write.new:
                    write.make()
                    rollback.callback(write.inverse().make)
            if not leaving:
                self.set_token()
            rollback.pop_all()
        self._remove_empty_folders()

    def _remove_empty_folders(self) -> None:
        for folder in sorted(self.folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()


def plan_connect(host: Host, context: Context) -> Plan:
    """Plan the connection, and the removal of whatever only an earlier `connect` wrote."""
    earlier = read_record(context.home, host.name) or Record()
    tokens = own_tokens.read_own_tokens(context.home)
    token = tokens.valid(host.name) if tokens else None
    context = replace(context, token=token.secret if token else own_tokens.new_secret(host.name))
    stale = {touched.path: touched for touched in earlier.files}
    files, writes = [], []
    for change in host.plan(context):
        text, syntax = read_exactly(change.path), host.syntax_of(change.path)
        touched = _touch(change, text, stale.pop(change.path, None), syntax)
        files.append(touched)
        private = isinstance(change, Edit) and change.private
        writes.append(replace(_write(touched, text, touched.after, syntax), private=private))
    writes += (_undo(touched, host.syntax_of(touched.path)) for touched in stale.values())
    missing = {folder for file in files for folder in file.path.parents if not folder.exists()}
    folders = sorted(missing.union(earlier.folders))
    record = Record(
        provider=context.provider,
        fetch=context.fetch,
        mcp_only=context.mcp_only,
        files=files,
        folders=folders,
    )
    return _plan(host, context, writes, record.model_dump_json(indent=2), folders)


def plan_disconnect(host: Host, context: Context) -> Plan:
    record = read_record(context.home, host.name) or Record()
    writes = [_undo(touched, host.syntax_of(touched.path)) for touched in reversed(record.files)]
    return _plan(host, context, writes, None, record.folders)


def record_file(home: Home, host: str) -> Path:
    return home.config_dir / f"connected-{host}.json"


def read_record(home: Home, host: str) -> Record | None:
    """None if the host is not connected."""
    return read_stored(Record, record_file(home, host))


def read_stored(kind: type[StoredT], path: Path) -> StoredT | None:
    text = read_exactly(path, limited=False)
    try:
        return None if text is None else kind.model_validate_json(text)
    except ValidationError:
        raise ConfigError(
            f"{path} is damaged, or was written by a newer searchpool. Upgrade, or delete it "
            "and take searchpool out of the host's settings by hand."
        ) from None


def _plan(
    host: Host, context: Context, writes: list[Write], record: str | None, folders: list[Path]
) -> Plan:
    path = record_file(context.home, host.name)
    changing = [write for write in writes if write.old != write.new]
    earlier = read_exactly(path, limited=False)
    set_token: Callable[[], object] = partial(own_tokens.revoke, context.home, host.name)
    if record and host.uses_gateway and not context.mcp_only:
        home, fetch = context.home, context.fetch
        set_token = partial(own_tokens.grant, home, host.name, context.token, fetch=fetch)
    return Plan(changing, Write(path, earlier, record, private=True), folders, set_token)


def _touch(change: Change, text: str | None, earlier: Touched | None, syntax: Syntax) -> Touched:
    """Apply a change to the file as it was before any earlier `connect`."""
    before = earlier.undone(text, syntax) if earlier else text
    if isinstance(change, Copy):
        return Touched(path=change.path, before=before, after=change.text)
    document = Document(change.path, syntax, before)
    for setting in change.settings:
        document = document.with_setting(setting.keys, setting.value)
    in_place = text is not None and Document(change.path, syntax, text).data == document.data
    return Touched(
        path=change.path,
        before=before,
        after=text if text and in_place else document.text,
        settings=[setting.keys for setting in change.settings],
        owned=[setting.keys for setting in change.settings if setting.owned],
    )


def _undo(touched: Touched, syntax: Syntax) -> Write:
    text = read_exactly(touched.path)
    return _write(touched, text, touched.undone(text, syntax), syntax, undoing=True)


def _write(
    touched: Touched, old: str | None, new: str | None, syntax: Syntax, *, undoing: bool = False
) -> Write:
    was, will = Document(touched.path, syntax, old), Document(touched.path, syntax, new)
    details = tuple(
        _detail(keys, was.get(*keys), will.get(*keys), undoing)
        for keys in touched.settings or ()
        if new is not None and was.get(*keys) != will.get(*keys)
    )
    return Write(touched.path, old, new, details)


def _detail(keys: Keys, old: object, new: object, undoing: bool) -> str:
    if new is ABSENT:
        verb = "remove"
    else:
        verb = "restore" if undoing else "add" if old is ABSENT else "replace"
    return f"{verb} {'.'.join(keys)}"


def _without_empty_parents(document: Document, keys: Keys, before: Document) -> Document:
    """Remove the tables above a setting that we created and that are now empty."""
    for depth in range(len(keys) - 1, 0, -1):
        parent = keys[:depth]
        if document.get(*parent) == {} and before.get(*parent) is ABSENT:
            document = document.with_setting(parent, ABSENT)
    return document
