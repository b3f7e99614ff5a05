"""Counting the work of a call, that inside C included, in blocks of machine code executed.

The calls run in a child process under valgrind, which keeps this count even with no tool and
prints it when a process exits. So a fork that exits at once gives the count so far. Callgrind
would count single instructions, but takes several times as long.
"""

import gc
import itertools
import os
import pickle
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.programs import require

ROOT = Path(__file__).parents[2]
OPTIONS = "--tool=none", "--stats=yes", "--log-fd=1", "--vgdb=no"
QUICK_EXIT = "--run-libc-freeres=no", "--run-cxx-freeres=no"
# Above a few kilobytes, libc would copy and fill with an instruction that counts once a byte.
EVEN_COPIES = ":".join(f"glibc.cpu.x86_rep_{op}_threshold={2**30}" for op in ("movsb", "stosb"))
# Valgrind checks for events once in each block, which is a few instructions up to a jump.
READING = re.compile(rb"scheduler: ([\d,]+) event checks")


class BlockCounter:
    """The child takes seconds to start, so one serves many counts."""

    def __init__(self):
        self._child = None

    def count(self, calls, warm_up):
        """One count for each `(function, argument)`. Both must be picklable.

        The calls in `warm_up` are made first, to pay for late imports and for compiling patterns.
        """
        self._child = self._child or _start()
        try:
            pickle.dump((calls, warm_up), self._child.stdin)
            self._child.stdin.flush()
            readings = list(self._readings())
        except BaseException:
            # After a timeout, the next test must not be given this one's counts.
            self.close()
            raise
        assert len(readings) == len(calls) + 1, "valgrind's statistics have changed their form"
        return [after - before for before, after in itertools.pairwise(readings)]

    def close(self):
        child, self._child = self._child, None
        if child:
            with suppress(BrokenPipeError), child:
                child.kill()

    def _readings(self):
        for line in self._child.stdout:
            if line == b"done\n":
                return
            if reading := READING.search(line):
                yield int(reading[1].replace(b",", b""))
        raise AssertionError("the process under valgrind ended: see its stderr")


def _start():
    return subprocess.Popen(
        [require("valgrind"), *OPTIONS, *QUICK_EXIT, sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=ROOT,
        env=os.environ | {"PYTHONHASHSEED": "0", "GLIBC_TUNABLES": EVEN_COPIES},
    )


def _take_reading():
    if not (fork := os.fork()):
        os._exit(0)
    os.waitpid(fork, 0)


def _serve():
    # A collection would charge one call for the garbage of others.
    gc.disable()
    while sys.stdin.buffer.peek():
        calls, warm_up = pickle.load(sys.stdin.buffer)
        for function, argument in warm_up:
            function(argument)
        _take_reading()
        for function, argument in calls:
            function(argument)
            _take_reading()
        print("done", flush=True)


if __name__ == "__main__":
    _serve()
