"""The settings as they are now: an edit takes effect at the next search."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from searchpool.config.credentials import parse_credentials
from searchpool.config.home import Home
from searchpool.config.live_file import Change, LiveFile, Reading
from searchpool.config.parse import parse_config
from searchpool.config.resolve import relevant_variables, resolve
from searchpool.config.schema import Config
from searchpool.config.snapshot import Snapshot
from searchpool.config.variables import Variables
from searchpool.errors import ConfigError

logger = logging.getLogger(__name__)

_NAME = re.compile(r"^[ \t]*(?:export )?(\[[^\]\n]*|[\w.\"'-]+(?=[ \t]*=))", re.MULTILINE)
"""Of a table, a setting or a variable."""
_COMMENT = re.compile(r"#.*")
_SAFEGUARD = re.compile(
    r"\b(allowed_hosts|allowed_providers|monthly_allowance|proxy|state_url|keys"
    r"|cache_only|cache_store)\b"
)
"""Without these, more people may search, more may be spent, or queries go elsewhere."""


class LiveConfig:
    """Follows `config.toml` (unless a `Config` is given), `credentials.env` and the environment."""

    def __init__(
        self, home: Home, config: Config | None = None, environ: Mapping[str, str] = os.environ
    ) -> None:
        self.home = home
        self.folder = Path.cwd() if config else home.config_dir.absolute()
        """Where a relative path in the settings starts."""
        self.problem: str | None = None
        """Why the latest edit is not in effect."""
        self._given = Reading(config) if config else None
        self.environ = environ
        # Going through os.environ decodes each variable; its own dict is compared far faster.
        self._raw_environ: Mapping[Any, Any] = getattr(environ, "_data", environ)
        self._config = LiveFile(home.config_file, parse_config, _is_cut_short)
        self._credentials = LiveFile(home.credentials_file, parse_credentials, _is_cut_short)
        self._seen: object = None
        self._resolved: object = None
        self._snapshot: Snapshot | None = None

    def current(self) -> Snapshot:
        """The last good snapshot: the same object until something that it depends on changes.

        Raises `ConfigError` if there has never been a good one.
        """
        config, stored = self._given or self._config.read(), self._credentials.read()
        if self._seen != (config, stored, self._raw_environ):
            seen = config, stored, dict(self._raw_environ)
            self._refresh(config, stored)
            self._seen = seen
        if self._snapshot is None:
            raise ConfigError(self.problem or "")
        return self._snapshot

    def _refresh(self, config: Reading[Config], stored: Reading[dict[str, str]]) -> None:
        try:
            if config.value is None or stored.value is None:
                raise ConfigError(config.problem or stored.problem or "")
            variables = Variables(stored.value, relevant_variables(config.value, self.environ))
            if (config, variables) != self._resolved:
                self._snapshot = resolve(config.value, variables)
                self._resolved = config, variables
        except ConfigError as error:
            if self._snapshot and error.message != self.problem:
                logger.warning("Keeping the last good settings. %s", error.message)
            self.problem = error.message
        else:
            self.problem = None


def _is_cut_short(change: Change) -> bool:
    """Whether the new text may be only the start of the old, or of an edited copy of it."""
    if change.broken:
        return False  # It takes no effect anyway, and should be reported at once.
    old, new = _NAME.findall(change.old), _NAME.findall(change.new)
    if change.old.startswith(change.new) or (len(new) < len(old) and new == old[: len(new)]):
        return True
    return new[-2:] != old[-2:] and bool(_safeguards(change.old) - _safeguards(change.new))


def _safeguards(text: str) -> set[str]:
    return set(_SAFEGUARD.findall(_COMMENT.sub("", text)))
