"""Running `searchpool` in a child process.

It inherits the test's environment, and so its home.
"""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import pytest

COMMAND = [sys.executable, "-m", "searchpool"]
PATIENCE_SECONDS = 120


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


def searchpool(*arguments, stdin="", env=None, command=COMMAND, cwd=None):
    """Run it to its end on pipes. `env` holds changes to the environment."""
    done = subprocess.run(
        [*command, *map(str, arguments)],
        input=stdin.encode(),
        capture_output=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=PATIENCE_SECONDS,
    )
    out, err = (data.decode().replace("\r\n", "\n") for data in (done.stdout, done.stderr))
    return Outcome(done.returncode, out, err)


def in_terminal(*arguments, answers=(), columns=80, env=None):
    """Run it on a pseudo-terminal, typing the second of each pair when the first appears."""
    if os.name == "nt":
        pytest.skip("Windows has no pseudo-terminal")
    import pty

    ours, theirs = pty.openpty()
    terminal = {"TERM": "xterm", "COLUMNS": str(columns), "NO_COLOR": "1", "PYTHONUTF8": "1"}
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | terminal | (env or {}),
        start_new_session=True,
    ) as process:
        os.close(theirs)
        try:
            screen = _converse(ours, list(answers))
            code = process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
            os.close(ours)
    return Outcome(code, screen.decode().replace("\r\n", "\n"), "")


def _converse(terminal, answers):
    screen, answered_at = b"", 0
    with suppress(OSError):  # How Linux reports that the other side has closed.
        while select.select([terminal], [], [], PATIENCE_SECONDS)[0]:
            if not (data := os.read(terminal, 65536)):
                break
            screen += data
            # A prompt ends in a space, and throws away what is typed before it is whole.
            if answers and answers[0][0].encode() in screen[answered_at:] and data.endswith(b" "):
                os.write(terminal, f"{answers.pop(0)[1]}\n".encode())
                answered_at = len(screen)
    assert not answers, f"never asked {answers[0][0]!r} in {screen!r}"
    return screen
