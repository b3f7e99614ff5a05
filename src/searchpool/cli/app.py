"""The table of commands, and the one place where a failure becomes a message and an exit code."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated

import typer

from searchpool.cli.terminal import prepare_streams, print_json, say, warn

if TYPE_CHECKING:
    from searchpool.errors import SearchError

COMMANDS = {
    "search": "search:search",
    "fetch": "search:fetch",
    "batch": "batch:batch",
    "keys": "keys:keys",
    "status": "status:status",
    "usage": "status:usage",
    "cache": "status:cache",
    "doctor": "status:doctor",
    "dashboard": "serve:dashboard",
    "demo": "serve:demo",
    "serve": "serve:serve",
    "stop": "serve:stop",
    "tokens": "tokens:app",
    "import": "connect:import_commands",
    "dsh": "connect:dsh_commands",
    "mcp": "serve:mcp",
    "connect": "connect:connect",
    "disconnect": "connect:disconnect",
}
"""Each command's `module:attribute` in this package, in the order of `--help`."""

FAILED = 1
WRONG_CALL = 2
INTERRUPTED = 130


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    prepare_streams()
    try:
        command = _command(arguments)
        if _names_only_a_group(command, arguments):
            arguments = [*arguments, "--help"]
        code = command.main(arguments, prog_name="searchpool", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        code = INTERRUPTED
    except Exception as error:
        failure = _as_search_error(error)
        if failure is None:
            raise
        _report(failure, as_json="--json" in takewhile(lambda word: word != "--", arguments))
        return WRONG_CALL if failure.reason in ("config", "request") else FAILED
    if code == INTERRUPTED and sys.stderr.isatty():
        say(err=True)  # The shell's prompt would follow on the line of the ^C.
    return code or 0


def _command(arguments: Sequence[str]) -> typer.core.TyperGroup:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_searchpool)
    # Only a listing or a "did you mean" needs the commands that were not asked for.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module, attribute = COMMANDS[name].split(":")
        command = getattr(import_module(f"searchpool.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    group = typer.main.get_group(app)
    group.commands = {name: group.commands[name] for name in COMMANDS if name in group.commands}
    _list_whole_summaries(group)
    return group


def _list_whole_summaries(group: typer.core.TyperGroup) -> None:
    """A listing wraps a summary that it is given, but cuts short one that it takes for itself."""
    for command in group.commands.values():
        command.short_help = (command.help or "").partition("\n\n")[0]
        if isinstance(command, typer.core.TyperGroup):
            _list_whole_summaries(command)


def _names_only_a_group(command: typer.core.TyperGroup, arguments: Sequence[str]) -> bool:
    named = command.commands.get(" ".join(arguments)) if arguments else command
    return isinstance(named, typer.core.TyperGroup)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"searchpool {version('searchpool')}")
        raise typer.Exit


def _searchpool(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """One pool of web-search keys behind every AI agent."""


def _as_search_error(error: Exception) -> "SearchError | None":
    """None stands for a fault of ours, whose traceback is worth having."""
    from searchpool.errors import ConfigError, InvalidRequestError, SearchError
    from searchpool.launcher import GatewayError

    match error:
        case SearchError():
            return error
        case GatewayError():
            return ConfigError(str(error))
        case typer.TyperException():
            return InvalidRequestError("\n".join([error.format_message(), *_advice(error)]))
        case OSError(filename=str(file)):
            return ConfigError(f"{file}: {error.strerror}.")
        case OSError():
            return SearchError(f"{error.strerror or error}.")
    return None


def _advice(error: typer.TyperException) -> Iterator[str]:
    message = error.format_message()
    if len(getattr(error, "option_name", "")) == len("-x") or "'-n'" in message:
        yield "If that is the start of a word and no option, put -- before it."
    if context := getattr(error, "ctx", None):
        if message.startswith("No such command") and context.parent is None:
            yield "To search, run: searchpool search QUERY"
        yield f"For help, run: {context.command_path} --help"


def _report(failure: "SearchError", *, as_json: bool) -> None:
    if not as_json:
        warn(failure.message, label="Error")
        return
    try:
        print_json(failure.to_dict())
    except OSError:  # Nobody reads, or the disk is full. Python would try again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
