"""The child process: it limits itself, then converts one page after another."""

import faulthandler
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from searchpool.convert import frames

_NICENESS = 5
_GRACE_SECONDS = 5


def main() -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _limit()
    requests: SimpleQueue[tuple[bytes, bytes]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    from searchpool.convert.document import to_text

    frames.send(replies, b"")
    while True:
        _exit_after(2 * frames.IDLE_SECONDS)
        head, body = requests.get()
        request = json.loads(head)
        _exit_after(request["seconds"] + _GRACE_SECONDS)
        if sys.platform != "win32":  # The signal ends the process, whatever holds the GIL.
            signal.setitimer(signal.ITIMER_PROF, request["cpu_seconds"])
        frames.send(replies, frames.encode(to_text(body, request["content_type"], request["url"])))


def _limit() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(OSError):
            os.nice(_NICENESS)
        memory = frames.MEMORY_MEBIBYTES * 2**20
        for limit, value in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory):
            with suppress(OSError, ValueError):  # macOS refuses, and a lower limit stays.
                resource.setrlimit(limit, (value, value))


def _listen(requests: SimpleQueue[tuple[bytes, bytes]]) -> None:
    """The pipe closes however the parent ends, and this thread sees it even during a conversion."""
    try:
        while True:
            requests.put((frames.receive(sys.stdin.buffer), frames.receive(sys.stdin.buffer)))
    finally:
        os._exit(0)


def _exit_after(seconds: float) -> None:
    """In case the parent cannot end us. This timer works while a library holds the GIL."""
    faulthandler.dump_traceback_later(seconds, exit=True)


if __name__ == "__main__":
    main()
