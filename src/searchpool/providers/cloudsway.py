"""CloudsWay's `smart` and `serp` products. A credential is a key and a secret endpoint."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self
from urllib.parse import urlsplit

from searchpool.providers import api, base, replies
from searchpool.providers.settings import Milliseconds, is_address, setting

_SMART = api.Capabilities(
    results=50,
    include_domains=1,
    time_ranges=frozenset({"day", "week", "month"}),
    language=True,
    answer=True,
    content=True,
)
_SERP = api.Capabilities(results=50, answer=True)
_TIMEOUT_MS = 30_000

_TOKEN = re.compile(r"[\w-]+", re.ASCII)
_FORM = "https://searchapi.cloudsway.net/search/TOKEN/smart"


class CloudsWaySettings(api.Settings):
    product: Literal["smart", "serp"] = setting(
        "smart", "The product in use. `serp` takes no filters."
    )
    retry: bool = False
    request_timeout_ms: Milliseconds | None = _TIMEOUT_MS


class CloudsWay(api.JsonApi[CloudsWaySettings]):
    name = "cloudsway"
    title = "CloudsWay"
    aliases = ("felo",)
    default_base_url = "https://searchapi.cloudsway.net"
    key_variable = "CLOUDS_WAY_SEARCH_KEY"
    endpoint_variable = "CLOUDS_WAY_SEARCH_ENDPOINT"
    discovered = True
    setting_variables: ClassVar = {"request_timeout_ms": "CLOUDS_WAY_SEARCH_TIMEOUT_MS"}
    key_url = "https://console.cloudsway.ai"
    key_hint = (
        f"You also need the endpoint, which is as secret as the key: {_FORM}, or TOKEN alone."
    )
    vendor_qps = 3
    private = True

    fixed_headers: ClassVar = {"Pragma": "no-cache"}
    search = api.Search(results="webPages.value", method="GET", optional=True)
    hit_fields = api.HitFields(
        title="name", published="datePublished", score="score", content="content"
    )
    errors = api.Errors(
        bad_request=("400", "1103"),
        bad_key=("401",),
        quota_exhausted=("402",),
        rate_limit=("429",),
        advice={404: f"The endpoint may lack the /search/ prefix; it should look like {_FORM}."},
    )

    @classmethod
    def read_variable(cls, setting: str, text: str) -> object:
        milliseconds = replies.as_number(text)
        return _TIMEOUT_MS if milliseconds is None else math.ceil(milliseconds)

    @classmethod
    def check(cls, credential: api.Credential) -> None:
        if not (_TOKEN.fullmatch(credential.endpoint) or is_address(credential.endpoint)):
            raise base.CredentialError(api.Message("endpoint_form", form=_FORM), field="endpoint")

    def adapted_to(self, credentials: Sequence[api.Credential]) -> Self:
        if credentials and all(_is_serp(credential.endpoint) for credential in credentials):
            return type(self)(self.settings.model_copy(update={"product": "serp"}))
        return self

    @property
    def capabilities(self) -> api.Capabilities:
        return _SMART if self.settings.product == "smart" else _SERP

    def search_request(self, query: api.Query, credential: api.Credential) -> api.HttpRequest:
        if _TOKEN.fullmatch(url := credential.endpoint):
            url = f"{self.base_url}/search/{credential.endpoint}/{self.settings.product}"
        # A key's endpoint may be for `serp`, which takes no filters, whatever `product` says.
        if _is_serp(url):
            query = api.Query(query.text, query.count, query.today)
        return replace(super().search_request(query, credential), url=url)

    def search_fields(self, query: api.Query) -> api.Json:
        return {
            "q": query.text,
            # The vendor documents only multiples of ten. The pool trims the extra results.
            "count": math.ceil(query.count / 10) * 10,
            "sites": "".join(query.include_domains),
            "freshness": query.time_range and query.time_range.title(),
            "setLang": api.language_and_region(query),
            "enableContent": "true" if query.content else None,
        }

    def parse_search(self, reply: api.Reply, query: api.Query) -> api.ProviderResults:
        found = super().parse_search(reply, query)
        if "queryContext" not in reply and "webPages" not in reply:
            raise replies.unreadable(reply.http)
        found.answer_from_snippets = query.answer is not False
        return found

    def reports_error(self, reply: api.Reply) -> bool:
        return bool(reply.get("error"))

    def classify(self, reply: api.Reply, refusal: api.Refusal) -> None:
        refusal.own = reply.text("error.code").isdigit()


def _is_serp(endpoint: str) -> bool:
    return urlsplit(endpoint).path.rstrip("/").endswith("/serp")
