"""The converter's child process, and the messages that it exchanges with its parent.

Each frame is a length, then that many bytes. The child sends an empty frame when it is ready.
A request is a frame of JSON and a frame with the page's body. A reply is a frame of JSON with the
fields of a `PageText` or of a `PageFault`.
"""

import faulthandler
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from searchpool.messages import Message, from_data, to_data
from searchpool.query.provider import Marks, PageFault, PageText

MAX_CHARS = 4_000_000
MEMORY_MEBIBYTES = 1024
CPU_SECONDS = 10
"""The CPU time allowed for one page. On a busy machine, the elapsed time may be much longer."""
IDLE_SECONDS = 60

TOO_COMPLEX = PageFault(Message("page_too_complex", mebibytes=MEMORY_MEBIBYTES))
DAMAGED = PageFault(Message("page_damaged"))

_MAX_FRAME_BYTES = 32 * 2**20
_MAX_LABEL_CHARS = 500

_NICENESS = 5
_GRACE_SECONDS = 5


def main() -> None:
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _limit_resources()
    requests: SimpleQueue[tuple[bytes, bytes]] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()

    # The parent imports this module too, and must not load the libraries.
    from searchpool.reader.document import to_text

    send(replies, b"")
    while True:
        _exit_after(2 * IDLE_SECONDS)
        head, body = requests.get()
        request = json.loads(head)
        _exit_after(request["seconds"] + _GRACE_SECONDS)
        if sys.platform != "win32":  # The signal ends the process, whatever holds the GIL.
            signal.setitimer(signal.ITIMER_PROF, request["cpu_seconds"])
        send(replies, encode(to_text(body, request["content_type"], request["url"])))


def _limit_resources() -> None:
    if sys.platform != "win32":
        import resource

        with suppress(OSError):
            os.nice(_NICENESS)
        memory = MEMORY_MEBIBYTES * 2**20
        for limit, value in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory):
            with suppress(OSError, ValueError):  # macOS refuses, or the limit is already lower.
                resource.setrlimit(limit, (value, value))


def _listen(requests: SimpleQueue[tuple[bytes, bytes]]) -> None:
    """Queue the requests. Exit when the parent's end closes the pipe, even during a conversion."""
    try:
        while True:
            requests.put((receive(sys.stdin.buffer), receive(sys.stdin.buffer)))
    finally:
        os._exit(0)


def _exit_after(seconds: float) -> None:
    """Exit even if the parent cannot kill us. This timer fires while a library holds the GIL."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def send(pipe: IO[bytes], *frames: bytes) -> None:
    for frame in frames:
        pipe.write(len(frame).to_bytes(4))
        pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError if the other side has gone, or has sent a malformed frame."""
    size = int.from_bytes(head := pipe.read(4))
    if len(head) < 4 or size > _MAX_FRAME_BYTES or len(frame := pipe.read(size)) < size:
        raise EOFError
    return frame


def encode(page: PageText | PageFault) -> bytes:
    if isinstance(page, PageFault):
        fields = {"reason": page.reason, "message": to_data(page.reason), "final": page.final}
    else:
        labels = {"title": page.title, "published": page.published}
        fields = {name: str(label)[:_MAX_LABEL_CHARS] for name, label in labels.items() if label}
        fields |= {
            "text": page.text[:MAX_CHARS],
            "marks": page.marks,
            "unread": "unread_length" if len(page.text) > MAX_CHARS else page.unread,
            "moved_to": page.moved_to,
        }
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace")


def decode(frame: bytes) -> PageText | PageFault:
    fields = json.loads(frame)
    if "reason" in fields:
        return PageFault(from_data(fields["message"], fields["reason"]), fields["final"])
    return PageText(**fields | {"marks": fields["marks"] and Marks(*fields["marks"])})
