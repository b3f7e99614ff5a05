import errno
import os

import pytest

from searchpool.config.files import write_atomically
from searchpool.errors import ConfigError


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_full_disk_is_named_with_its_fix_and_nothing_changes(files, monkeypatch):
    files.write("hedge = true")
    monkeypatch.setattr(os, "fsync", fail_with(errno.ENOSPC))
    with pytest.raises(ConfigError, match=r"config.toml: No space.*Free some space"):
        write_atomically(files.config, "hedge = false")
    assert [file.read_text() for file in files.config.parent.iterdir()] == ["hedge = true"]


def test_the_next_edit_deletes_the_copies_that_a_killed_one_left(files):
    folder = files.config.parent
    for name in ".config.toml.k3_x9qwe.tmp", ".credentials.env.0a1b2c3d.tmp", ".mine.tmp":
        (folder / name).write_text("A=removed-since")
    with files.edit():
        pass
    assert [file.name for file in folder.glob("*.tmp")] == [".mine.tmp"]
