import pytest

from searchpool.config.edit import edit
from searchpool.config.files import write_atomically
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig


class Files:
    """A home's two files, and an environment of its own."""

    def __init__(self, folder):
        self.home = Home(folder, folder)
        self.config = self.home.config_file
        self.credentials = self.home.credentials_file
        self.environ = {}

    def write(self, config=None, credentials=None, **environ):
        for path, text in ((self.config, config), (self.credentials, credentials)):
            if text is not None:
                path.write_bytes(text.encode())
        self.environ.update(environ)
        return self

    def replace(self, config=None, credentials=None):
        """As `write`, but by rename, so that a running pool sees the change at once."""
        for path, text in ((self.config, config), (self.credentials, credentials)):
            if text is not None:
                write_atomically(path, text)

    def live(self):
        return LiveConfig(self.home, environ=self.environ)

    def snapshot(self):
        return self.live().current()

    def secrets(self):
        """Each usable key's secret, by id."""
        setups = self.snapshot().setups.values()
        return {key.id: key.credential.secret for setup in setups for key in setup.keys}

    def broken(self):
        return {key.id: key for s in self.snapshot().setups.values() for key in s.broken_keys}

    def edit(self, **options):
        return edit(self.home, self.environ, **options)

    def contents(self):
        return [p.read_bytes() if p.exists() else None for p in (self.config, self.credentials)]


@pytest.fixture
def files(home):
    return Files(home)
