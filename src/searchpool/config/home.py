"""Where searchpool keeps its files, and how to name that place on a command line."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    import argparse


# Not a dataclass: agents load this module before every search, and `dataclasses` imports slowly.
class Home(NamedTuple):
    config_dir: Path
    state_dir: Path

    @classmethod
    def find(cls, environ: Mapping[str, str] = os.environ) -> Self:
        """`$SEARCHPOOL_HOME`, or else the platform's user folders."""
        if chosen := environ.get("SEARCHPOOL_HOME"):
            return cls(_folder(chosen), _folder(chosen))
        import platformdirs  # Imported late, since agents always name their home.

        folders = platformdirs.PlatformDirs("searchpool", appauthor=False)
        return cls(folders.user_config_path, folders.user_state_path)

    @property
    def config_file(self) -> Path:
        return self.config_dir / "config.toml"

    @property
    def credentials_file(self) -> Path:
        return self.config_dir / "credentials.env"

    @property
    def state_file(self) -> Path:
        return self.state_dir / "state.db"


def home_arguments(home: Home) -> list[str]:
    arguments = ["--home", str(home.config_dir)]
    if home.state_dir != home.config_dir:
        arguments += ["--state-dir", str(home.state_dir)]
    return arguments


def parser_with_home(module: str) -> "argparse.ArgumentParser":
    import argparse

    parser = argparse.ArgumentParser(
        f"python -m {module}",
        allow_abbrev=False,
        # To find the terminal's width, argparse would import `shutil` and every compressor.
        formatter_class=partial(argparse.HelpFormatter, width=80),
    )
    parser.add_argument("--home", type=_folder, help="the folder of config.toml")
    parser.add_argument("--state-dir", type=_folder, help="the folder of state.db, if another")
    parser.add_argument("--port", type=int, help="this port and no other")
    return parser


def home_from(arguments: "argparse.Namespace") -> Home:
    home = Home(arguments.home, arguments.home) if arguments.home else Home.find()
    return Home(home.config_dir, arguments.state_dir or home.state_dir)


def _folder(text: str) -> Path:
    return Path(text).expanduser().absolute()
