"""A `Home` on a command line, for processes that cannot count on the user's environment."""

import argparse
from functools import partial
from pathlib import Path

from searchpool.config.home import Home


def home_arguments(home: Home) -> list[str]:
    arguments = ["--home", str(home.config_dir)]
    if home.state_dir != home.config_dir:
        arguments += ["--state-dir", str(home.state_dir)]
    return arguments


def parser_with_home(module: str) -> argparse.ArgumentParser:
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


def home_from(arguments: argparse.Namespace) -> Home:
    home = Home(arguments.home, arguments.home) if arguments.home else Home.find()
    return Home(home.config_dir, arguments.state_dir or home.state_dir)


def _folder(text: str) -> Path:
    return Path(text).expanduser().absolute()
