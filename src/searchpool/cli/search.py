"""`searchpool search` and `searchpool fetch`.

Agents run these with `--json` and wait for the start-up, so `views` is imported only for a person.
"""

import sys
from typing import Annotated, Any

import typer

from searchpool.cli.pooled import CacheFile, CacheOnly, with_engine
from searchpool.cli.terminal import AsJson, Styled, print_json, safe, say, warn
from searchpool.errors import SearchError
from searchpool.models import Page, SearchRequest
from searchpool.pool.engine import Engine
from searchpool.pool.request import Caller
from searchpool.providers.base import parse_json
from searchpool.query.request import parse_request


def _option(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning)


def search(
    context: typer.Context,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="What to search for.")],
    max_results: Annotated[
        int | None,
        typer.Option("--max-results", "-n", metavar="N", help="How many sources, from 1 to 20."),
    ] = None,
    provider: Annotated[
        str | None, _option("--provider", "NAME", "Use only this provider, or all to merge them.")
    ] = None,
    include_domains: Annotated[
        list[str] | None, _option("--include-domain", "DOMAIN", "Only this domain. Repeatable.")
    ] = None,
    exclude_domains: Annotated[
        list[str] | None, _option("--exclude-domain", "DOMAIN", "Never this domain. Repeatable.")
    ] = None,
    time_range: Annotated[
        str | None, _option("--time-range", "RANGE", "Only the last day, week, month or year.")
    ] = None,
    start_date: Annotated[
        str | None, _option("--start-date", "DATE", "Only from this day on, such as 2026-05-10.")
    ] = None,
    end_date: Annotated[str | None, _option("--end-date", "DATE", "Only up to this day.")] = None,
    topic: Annotated[str | None, _option("--topic", "TOPIC", "general, news or finance.")] = None,
    country: Annotated[
        str | None, _option("--country", "CODE", "Favour a country, such as IT.")
    ] = None,
    language: Annotated[
        str | None, _option("--language", "CODE", "Favour a language, such as zh-CN.")
    ] = None,
    include_answer: Annotated[
        bool | None, typer.Option("--answer/--no-answer", help="Ask for the vendor's answer.")
    ] = None,
    include_content: Annotated[
        bool | None, typer.Option("--content/--no-content", help="Ask for each page's text.")
    ] = None,
    options: Annotated[
        list[str] | None,
        _option("--option", "OPTION", "Such as tavily.search_depth=basic. Repeatable."),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Never reuse a result.")] = False,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Infer no filter and cut no snippet.")
    ] = False,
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
    for option in options:
        path, equals, text = option.partition("=")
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
        str | None,
        typer.Option(metavar="TEXT", help="Of a long page, keep the passages that match this."),
    ] = None,
    section: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only the part with this heading, term or anchor."),
    ] = None,
    outline: Annotated[bool, typer.Option("--outline", help="List the headings instead.")] = False,
    max_chars: Annotated[
        int | None,
        typer.Option(metavar="N", help="For each page. Default: all, or 20000 with --query."),
    ] = None,
    offset: Annotated[int, typer.Option(metavar="N", help="Start at this character.")] = 0,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this reader, such as direct.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Never reuse a page.")] = False,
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
        from searchpool.cli.views import show_cost

        for page in result.pages:
            _show_page(page, alone=len(urls) == 1)
        show_cost(result, err=True)
        for notice in result.notices:
            say(Styled(notice, "dim"), wrap=True, err=True)
        for failed in result.failed:
            warn(f"Could not read {failed.url}\n{failed.message}", label="Error")
    raise typer.Exit(1 if result.failed else 0)


def _show_page(page: Page, *, alone: bool) -> None:
    from searchpool.query.excerpt import outline_text

    if page.title:
        say(Styled(page.title, "bold"), err=alone)
    say(Styled(page.url, "cyan"), Styled(f" (read by {page.provider})", "dim"), "\n", err=alone)
    text = "\t".join(map(safe, page.content.split("\t")))  # Code may depend on its tabs.
    outline = safe(outline_text(page.outline or ()))
    typer.echo((text or outline).removesuffix("\n") + ("" if alone else "\n"), sys.stdout)
    if text and outline:
        say(Styled(f"\nSections, for --section:\n{outline}", "dim"), err=True)
    if page.next_offset:
        rest = f"The page has {page.total_chars} characters. To go on: --offset {page.next_offset}"
        say(Styled(rest, "dim"), wrap=True, err=True)
