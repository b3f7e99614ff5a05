"""What the converter and its child agree on. Each message is a length, then that many bytes.

The child sends an empty frame when it is ready. A request is a frame of JSON and a frame with the
body. A reply is a frame of JSON: the fields of a `PageText`, or those of a `PageFault`.
"""

import json
from typing import IO

from searchpool.messages import Message, from_data, to_data
from searchpool.query.page import PageFault, PageText

MAX_CHARS = 4_000_000
MEMORY_MEBIBYTES = 1024
CPU_SECONDS = 10
"""For one page. On a busy machine, that may take much longer."""
IDLE_SECONDS = 60

TOO_COMPLEX = PageFault(Message("page_too_complex", mebibytes=MEMORY_MEBIBYTES))
DAMAGED = PageFault(Message("page_damaged"))

_CUT = f"\n\n[Only the first {MAX_CHARS:,} characters were read.]"
_MAX_BYTES = 32 * 2**20
_MAX_LABEL_CHARS = 500


def send(pipe: IO[bytes], *frames: bytes) -> None:
    for frame in frames:
        pipe.write(len(frame).to_bytes(4))
        pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Raises EOFError if the other side has gone, or sends something that is no frame."""
    size = int.from_bytes(head := pipe.read(4))
    if len(head) < 4 or size > _MAX_BYTES or len(frame := pipe.read(size)) < size:
        raise EOFError
    return frame


def encode(page: PageText | PageFault) -> bytes:
    if isinstance(page, PageFault):
        fields = {"reason": page.reason, "message": to_data(page.reason), "final": page.final}
    else:
        labels = {"title": page.title, "published": page.published}
        fields = {name: str(label)[:_MAX_LABEL_CHARS] for name, label in labels.items() if label}
        fields["text"] = page.text[:MAX_CHARS] + _CUT * (len(page.text) > MAX_CHARS)
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace")


def decode(frame: bytes) -> PageText | PageFault:
    fields = json.loads(frame)
    if "reason" in fields:
        return PageFault(from_data(fields["message"], fields["reason"]), fields["final"])
    return PageText(fields["text"], fields.get("title"), fields.get("published"))
