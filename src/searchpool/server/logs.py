"""The gateway's log: a line for each attempt and each warning, as text or JSON."""

import datetime
import json
import logging
import logging.handlers
from pathlib import Path

from searchpool.config.live import LiveConfig
from searchpool.pool.records import AttemptRecord
from searchpool.redact import redact
from searchpool.server.replies import request_id

LOG_FILE_BYTES = 1024 * 1024


def start_logging(live: LiveConfig, file: Path | None) -> None:
    """To standard error, or to `file` and one predecessor."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = logging.handlers.RotatingFileHandler(
            file, maxBytes=LOG_FILE_BYTES, backupCount=1, encoding="utf-8", delay=True
        )
    handler.setFormatter(_Lines(live))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("searchpool").setLevel(logging.INFO)
    logging.getLogger("searchpool.attempts").setLevel(logging.WARNING)  # See `log_attempts`.


def log_attempts(attempts: list[AttemptRecord]) -> None:
    """As one entry for each flush, since an entry costs a twentieth of a search."""
    if attempts:
        logging.getLogger(__name__).info("", extra={"attempts": attempts})


class _Lines(logging.Formatter):
    def __init__(self, live: LiveConfig) -> None:
        super().__init__()
        self._live = live
        self._as_json = live.current().config.server.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        if attempts := getattr(record, "attempts", None):
            return "\n".join(map(self._attempt_line, attempts))
        message = record.getMessage()
        if record.exc_info:
            trace = f"{message}\n{self.formatException(record.exc_info)}"
            message = redact(trace, self._live.current().secrets)
        return self._line(record.created, record.levelname, request_id.get(), message)

    def _attempt_line(self, attempt: AttemptRecord) -> str:
        ended = attempt.outcome.started_at + attempt.seconds
        return self._line(ended, "INFO", attempt.request_id, attempt.log_line, attempt)

    def _line(
        self,
        at: float,
        level: str,
        this_id: str,
        message: str,
        attempt: AttemptRecord | None = None,
    ) -> str:
        time = datetime.datetime.fromtimestamp(at, datetime.UTC).isoformat(timespec="milliseconds")
        if not self._as_json:
            return " ".join(filter(None, (time, level, this_id, message)))
        line: dict[str, object] = {"time": time, "level": level}
        line |= {"request_id": this_id, "message": message} if this_id else {"message": message}
        if attempt:
            line.update(provider=attempt.provider, key_id=attempt.key_id)
            line.update(code=attempt.outcome.code, ms=attempt.ms)
        return json.dumps(line, ensure_ascii=False)
