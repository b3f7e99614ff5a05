"""Serper, for Google's results. It answers 403 to a bad key, and 400 when credit is spent."""

from searchpool.providers import api

_RESULTS_FOR_ONE_CREDIT = 10


class Serper(api.JsonReader[api.Settings], api.JsonUsage[api.Settings]):
    name = "serper"
    title = "Serper"
    default_base_url = "https://google.serper.dev"
    key_variable = "SERPER_API_KEY"
    list_price = 0.001
    key_url = "https://serper.dev/api-keys"
    usage_documented = False
    reads_on_another_host = True
    # Most pages cost 2 credits, but a hard one costs more. Reserving the most keeps within any cap.
    credits_a_page = 10
    capabilities = api.Capabilities(
        results_with_operators=10,  # A free key's limit. Nothing shows whether a key is free.
        results_at_base_price=_RESULTS_FOR_ONE_CREDIT,
        site_operator=True,
        time_ranges=api.EVERY_RANGE,
        country=True,
        language=True,
    )

    key_header = "X-API-KEY"
    search = api.Search(results="organic", credits="credits")
    hit_fields = api.HitFields(url="link", published="date")
    pages = api.Pages(
        "/",
        text=("markdown", "text"),
        title="metadata.title",
        credits="credits",
        host="https://scrape.serper.dev",
    )
    usage = api.Usage("/account")
    errors = api.Errors(code="", text=("message",))

    def credits(self, query: api.Query) -> float:
        return 1 if query.count <= _RESULTS_FOR_ONE_CREDIT else 2

    def search_fields(self, query: api.Query) -> api.Json:
        fields = {"q": query.text, "num": query.count, "tbs": api.google_range(query)}
        return fields | api.google_locale(query)

    def page_fields(self, query: api.PageQuery) -> api.Json:
        return {"url": query.urls[0], "includeMarkdown": True}

    def blames_page(self, reply: api.Reply) -> bool:
        said = reply.text("message")
        # Only the wording tells a page's 500 from Serper's own. A 404 may come from either.
        return said.startswith("Scraping failed") or bool(said and reply.get("statusCode") == 404)

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        # There is no code: only the wording tells whether the key is at fault.
        if reply.status == 400 and "not enough credits" in refusal.text.lower():
            refusal.kind = api.AttemptCode.QUOTA_EXHAUSTED
        elif reply.status == 403 and refusal.text.startswith("Unauthorized"):
            refusal.kind = api.AttemptCode.BAD_KEY
        # Many proxies also send only the message "Unauthorized", but without the full stop.
        refusal.own = bool(reply.get("statusCode")) or refusal.text.startswith("Unauthorized.")
