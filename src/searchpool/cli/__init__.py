"""The command line.

A command is a function, or a `typer.Typer` of subcommands, with one entry in `app.COMMANDS`. Only
the module of the command that runs is imported. Inside a function, import only a slow module that
the other commands of the same file do not need.

- To fail, raise a `SearchError`, `typer.BadParameter` or `typer.Exit`; `app.run` reports it.
- To use the pool, give `pooled.with_engine` a coroutine function.
- To print, use `terminal.say`, `warn`, `table` and `print_json`, which strip control characters.
"""
