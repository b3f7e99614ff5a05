"""The gateway's log: a line for each attempt and each warning, as text or JSON."""

import datetime
import json
import logging
import logging.handlers
from pathlib import Path

from searchpool.config.live import LiveConfig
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
    # No line shows these, and finding them out is half the cost of a record.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None


class _Lines(logging.Formatter):
    def __init__(self, live: LiveConfig) -> None:
        super().__init__()
        self._live = live
        self._as_json = live.current().config.server.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        line = {"time": moment.isoformat(timespec="milliseconds"), "level": record.levelname}
        if this_id := request_id.get():
            line["request_id"] = this_id
        line["message"] = record.getMessage()
        if record.exc_info:
            trace = f"{line['message']}\n{self.formatException(record.exc_info)}"
            line["message"] = redact(trace, self._live.current().secrets)
        if not self._as_json:
            return " ".join(line.values())
        return json.dumps(line | getattr(record, "fields", {}), ensure_ascii=False)
