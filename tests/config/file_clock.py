import time

from searchpool.config import live as live_file


class FileClock:
    """The time by which files settle. It stands still until it is advanced."""

    def __init__(self, monkeypatch):
        self._now = time.time_ns()
        self._start = self._now
        monkeypatch.setattr(live_file, "time", self)
        monkeypatch.setattr(live_file, "_is_old", self._is_old)

    def advance(self, seconds):
        self._now += seconds * 10**9

    def monotonic_ns(self):
        return self._now

    def _is_old(self, time_ns):
        """Whatever a test writes counts as written at its start, however slowly it runs."""
        return self._now - min(time_ns, self._start) > live_file._SETTLE_NS
