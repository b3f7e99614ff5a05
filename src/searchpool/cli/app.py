"""The table of commands, and the one place where a failure becomes a message and an exit code."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer
from typer.core import TyperCommand, TyperGroup

from searchpool.cli.terminal import prepare_streams, print_json, say, warn

if TYPE_CHECKING:
    from searchpool.errors import SearchError

COMMANDS = {
    "search": ("search:search", "Search the web."),
    "fetch": ("search:fetch", "Read web pages as Markdown."),
    "batch": ("batch.run:batch", "Search for every line of a file. Run it again to resume."),
    "keys": ("keys:keys", "Add, edit, list, remove, test and reset keys."),
    "status": ("status:status", "Show each key's state and quota."),
    "usage": (
        "status:usage",
        "Show the requests, credits and cost of a month or day, and what the cache saved.",
    ),
    "cache": ("status:cache", "Show or empty the cache of results and pages."),
    "doctor": ("doctor:doctor", "Check the files, keys and network, without spending a credit."),
    "dashboard": (
        "serve:dashboard",
        "Open the page that manages keys and shows the pool's health.",
    ),
    "demo": ("serve:demo", "Look around a simulated pool, with no key and no network."),
    "serve": (
        "serve:serve",
        "Serve Tavily, Exa, Firecrawl, Serper, Jina Reader, Moonshot, SearXNG and MCP clients.",
    ),
    "stop": ("serve:stop", "Stop the gateway, once it has answered the searches that it has."),
    "tokens": ("tokens:app", "Show your own token, and manage those of clients."),
    "import": (
        "connect:import_commands",
        "Bring over the keys and settings of other search plugins.",
    ),
    "dsh": ("serve:dsh_commands", None),
    "mcp": (
        "serve:mcp",
        "Serve the web_search and web_fetch tools over MCP, on standard input and output.",
    ),
    "connect": ("connect:connect", "Make an agent search through the pool."),
    "disconnect": ("connect:disconnect", "Put an agent's settings back as they were."),
}
"""Each command's `module:attribute` in this package, and its line in `--help` (None hides it).

The summaries stand here so that listing the commands imports none of their modules. A command's own
help is its docstring, or else its summary.
"""

_FAILED = 1
_USAGE_ERROR = 2
_INTERRUPTED = 130


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    prepare_streams()
    try:
        name = next((word for word in arguments if not word.startswith("-")), None)
        command = _command(only_listed=COMMANDS.keys() - {name})
        if not arguments or isinstance(command.commands.get(" ".join(arguments)), TyperGroup):
            arguments = [*arguments, "--help"]
        code = command.main(arguments, prog_name="searchpool", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        code = _INTERRUPTED
    except Exception as error:
        failure = _as_search_error(error)
        if failure is None:
            raise
        _report(failure, as_json="--json" in takewhile(lambda word: word != "--", arguments))
        return _USAGE_ERROR if failure.reason in ("config", "request") else _FAILED
    if code == _INTERRUPTED and sys.stderr.isatty():
        say(err=True)  # Keep the shell's prompt off the line of the ^C.
    return code or 0


def _command(only_listed: Collection[str]) -> TyperGroup:
    """Build the root command. A name in `only_listed` gets a placeholder and is not imported."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_searchpool)
    for name in COMMANDS.keys() - only_listed:
        place, summary = COMMANDS[name]
        command = resolve_name(f"searchpool.cli.{place}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=command.info.help or summary)
        else:
            app.command(name, help=command.__doc__ or summary)(command)
    group = typer.main.get_group(app)
    _list_whole_summaries(group)
    group.commands = {
        name: group.commands.get(name) or TyperCommand(name, short_help=summary, hidden=not summary)
        for name, (_, summary) in COMMANDS.items()
    }
    return group


def _list_whole_summaries(group: TyperGroup) -> None:
    """Set each `short_help`, since typer truncates a summary that it derives by itself."""
    for command in group.commands.values():
        command.short_help = (command.help or "").partition("\n\n")[0]
        if isinstance(command, TyperGroup):
            _list_whole_summaries(command)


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
    """The error to report, or None for a bug, whose traceback should be shown."""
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
    """Hints to add to one of typer's usage errors."""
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
    except OSError:
        # The pipe is closed or the disk is full. Keep Python from flushing again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
