"""`searchpool search` and `searchpool fetch`.

Agents run these with `--json` and wait for the start-up, so `views` is imported only for a person.
"""

from typing import Annotated

import typer

from searchpool.cli.pooled import CacheFile, CacheOnly, with_engine
from searchpool.cli.terminal import AsJson, flag, option, print_json
from searchpool.errors import SearchError
from searchpool.models import SearchRequest
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers.base import parse_json
from searchpool.query.request import parse_request


def search(
    context: typer.Context,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="What to search for.")],
    max_results: Annotated[
        int | None, option("N", "How many sources, from 1 to 20.", "--max-results", "-n")
    ] = None,
    provider: Annotated[
        str | None, option("NAME", "Use only this provider, or all to merge them.")
    ] = None,
    include_domains: Annotated[
        list[str] | None, option("DOMAIN", "Only this domain. Repeatable.", "--include-domain")
    ] = None,
    exclude_domains: Annotated[
        list[str] | None, option("DOMAIN", "Never this domain. Repeatable.", "--exclude-domain")
    ] = None,
    time_range: Annotated[
        str | None, option("RANGE", "Only the last day, week, month or year.")
    ] = None,
    start_date: Annotated[
        str | None, option("DATE", "Only from this day on, such as 2026-05-10.")
    ] = None,
    end_date: Annotated[str | None, option("DATE", "Only up to this day.")] = None,
    topic: Annotated[str | None, option("TOPIC", "general, news or finance.", "--topic")] = None,
    country: Annotated[str | None, option("CODE", "Favour a country, such as IT.")] = None,
    language: Annotated[str | None, option("CODE", "Favour a language, such as zh-CN.")] = None,
    include_answer: Annotated[
        bool | None, flag("--answer/--no-answer", "Ask for the vendor's answer.")
    ] = None,
    include_content: Annotated[
        bool | None, flag("--content/--no-content", "Ask for each page's text.")
    ] = None,
    options: Annotated[
        list[str] | None,
        option("OPTION", "Such as tavily.search_depth=basic. Repeatable.", "--option"),
    ] = None,
    fresh: Annotated[bool, flag("--fresh", "Never reuse a result.")] = False,
    verbatim: Annotated[bool, flag("--verbatim", "Infer no filter and cut no snippet.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every attempt.")] = False,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
    as_json: AsJson = False,
) -> None:
    """Search the web.

    Several words need no quotes. Put -- before a query with a word that starts with a dash, as in:
    searchpool search -- rust async -site:reddit.com
    """
    # A parameter that is named like a field of the request sets that field.
    fields = {name: context.params.get(name) for name in SearchRequest.model_fields}
    fields |= {"query": " ".join(query), "provider_options": _provider_options(options or [])}
    request = parse_request({name: value for name, value in fields.items() if value != ()})

    async def work(engine: Engine) -> None:
        try:
            result = await engine.search(request, Caller("cli"))
        except SearchError as error:
            if verbose and not as_json:
                from searchpool.cli.views import show_attempts

                show_attempts(error.attempts, err=True)
            raise
        if as_json:
            print_json(result.to_dict())
        else:
            from searchpool.cli.views import show_result

            show_result(result, whole=verbatim, verbose=verbose)

    with_engine(work, cache=cache, cache_only=cache_only)


def _provider_options(options: list[str]) -> dict[str, dict[str, object]]:
    by_provider: dict[str, dict[str, object]] = {}
    for written in options:
        path, equals, text = written.partition("=")
        provider, _, name = path.strip().partition(".")
        if not (provider and name and equals):
            raise typer.BadParameter(
                "Write it as PROVIDER.NAME=VALUE, such as tavily.search_depth=basic.",
                param_hint="--option",
            )
        value = parse_json(text)
        by_provider.setdefault(provider, {})[name] = text if value is None else value
    return by_provider


def fetch(
    urls: Annotated[list[str], typer.Argument(metavar="URL...", help="Up to 20 pages.")],
    query: Annotated[
        str | None, option("TEXT", "Of a long page, keep the passages that match this.")
    ] = None,
    section: Annotated[
        str | None, option("NAME", "Only the part with this heading, term or anchor.")
    ] = None,
    outline: Annotated[bool, flag("--outline", "List the headings instead.")] = False,
    max_chars: Annotated[
        int | None, option("N", "For each page. Default: all, or 20000 with --query.")
    ] = None,
    offset: Annotated[int, option("N", "Start at this character.")] = 0,
    provider: Annotated[str | None, option("NAME", "Use only this reader, such as direct.")] = None,
    fresh: Annotated[bool, flag("--fresh", "Never reuse a page.")] = False,
    cache: CacheFile = None,
    cache_only: CacheOnly = False,
    as_json: AsJson = False,
) -> None:
    """Read web pages as Markdown.

    For one URL, only the page's text goes to standard output. Exits with 1 if any page failed.
    """
    fields = {"query": query, "max_chars": max_chars, "offset": offset, "provider": provider}
    request = {"urls": urls, "section": section, "outline": outline, "fresh": fresh, **fields}
    result = with_engine(
        lambda engine: engine.fetch(request, Caller("cli")), cache=cache, cache_only=cache_only
    )
    if as_json:
        print_json(result.to_dict())
    else:
        from searchpool.cli.views import show_pages

        show_pages(result, alone=len(urls) == 1)
    raise typer.Exit(1 if result.failed else 0)
