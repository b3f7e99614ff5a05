"""`searchpool batch`: `lines` reads the input, `journal` keeps the results, `run` joins them."""

from pathlib import Path
from typing import Annotated

import typer

from searchpool.cli.pooled import CacheFile, CacheOnly


def batch(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Text, CSV, TSV, JSON or JSONL, or - for standard input."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where the results go, or - for standard output. By default, beside the input.",
        ),
    ] = None,
    column: Annotated[
        str | None,
        typer.Option(metavar="NAME_OR_NUMBER", help="The column of the queries, counting from 1."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The input's encoding, such as gbk.")
    ] = None,
    max_results: Annotated[
        int | None, typer.Option("--max-results", "-n", metavar="N", help="Sources per search.")
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this provider, or all.")
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Infer no filter and cut no snippet.")
    ] = False,
    max_credits: Annotated[
        float | None, typer.Option(metavar="N", min=0, help="Spend at most this much in this run.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would cost, and search for nothing.")
    ] = False,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
) -> None:
    """Search for every line of a file. Run it again to resume."""
    from searchpool.cli.batch.run import Flags, run_batch

    options = {"max_results": max_results, "provider": provider, "verbatim": verbatim}
    flags = Flags(column, encoding, max_credits, dry_run, cache, cache_only)
    if not run_batch(file, output, options, flags):
        raise typer.Exit(1)
