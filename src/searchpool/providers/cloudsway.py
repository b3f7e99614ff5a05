"""CloudsWay's `smart` and `serp` products. A credential is a key and a secret endpoint."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field

from searchpool.messages import Message
from searchpool.providers.base import (
    AttemptError,
    Credential,
    CredentialError,
    HttpReply,
    HttpRequest,
    Provider,
)
from searchpool.providers.fields import bearer, given, language_and_region
from searchpool.providers.replies import (
    as_amount,
    as_code,
    as_text,
    dig,
    failure,
    meaning,
    optional_list,
    unreadable,
)
from searchpool.providers.settings import Milliseconds, Settings
from searchpool.query.provider import Capabilities, Hit, ProviderQuery, ProviderResults

_SMART = Capabilities(
    results=50,
    include_domains=1,
    time_ranges=frozenset({"day", "week", "month"}),
    language=True,
    answer=True,
    content=True,
)
_SERP = Capabilities(results=50, answer=True)
_TIMEOUT_MS = 30_000
_COUNT_STEP = 10

_TOKEN = re.compile(r"[\w-]+", re.ASCII)
_FORM = "https://searchapi.cloudsway.net/search/TOKEN/smart"
_STATUS_OF_CODE = {"1103": 400, "400": 400, "401": 401, "402": 402, "429": 429}
_ADVICE = {404: f"The endpoint may lack the /search/ prefix; it should look like {_FORM}."}


class CloudsWaySettings(Settings):
    product: Literal["smart", "serp"] = Field(
        default="smart", description="The product in use. `serp` takes no filters."
    )
    retry: bool = False
    request_timeout_ms: Milliseconds | None = _TIMEOUT_MS


class CloudsWay(Provider[CloudsWaySettings]):
    name = "cloudsway"
    title = "CloudsWay"
    aliases = ("felo",)
    settings_type = CloudsWaySettings
    default_base_url = "https://searchapi.cloudsway.net"
    key_variable = "CLOUDS_WAY_SEARCH_KEY"
    endpoint_variable = "CLOUDS_WAY_SEARCH_ENDPOINT"
    discovered = True
    setting_variables: ClassVar[Mapping[str, str]] = {
        "request_timeout_ms": "CLOUDS_WAY_SEARCH_TIMEOUT_MS"
    }
    key_url = "https://console.cloudsway.ai"
    key_hint = (
        f"You also need the endpoint, which is as secret as the key: {_FORM}, or TOKEN alone."
    )
    vendor_qps = 3
    private = True

    @classmethod
    def read_variable(cls, setting: str, text: str) -> object:
        try:
            milliseconds = as_amount(float(text))
        except ValueError:
            milliseconds = None
        return _TIMEOUT_MS if milliseconds is None else math.ceil(milliseconds)

    @classmethod
    def check(cls, credential: Credential) -> None:
        if not (_TOKEN.fullmatch(credential.endpoint) or _is_url(credential.endpoint)):
            raise CredentialError(Message("endpoint_form", form=_FORM), field="endpoint")

    def adapted_to(self, credentials: Sequence[Credential]) -> Self:
        if credentials and all(_is_serp(credential.endpoint) for credential in credentials):
            return type(self)(self.settings.model_copy(update={"product": "serp"}))
        return self

    @property
    def capabilities(self) -> Capabilities:
        return _SMART if self.settings.product == "smart" else _SERP

    def search_request(self, query: ProviderQuery, credential: Credential) -> HttpRequest:
        url = credential.endpoint
        if _TOKEN.fullmatch(url):
            url = f"{self.base_url}/search/{url}/{self.settings.product}"
        # The vendor documents only multiples of ten. The pool trims the rest.
        params = {"q": query.text, "count": str(math.ceil(query.count / _COUNT_STEP) * _COUNT_STEP)}
        if not _is_serp(url):
            params |= given(
                {
                    "sites": "".join(query.include_domains),
                    "freshness": query.time_range and query.time_range.title(),
                    "setLang": language_and_region(query),
                    "enableContent": "true" if query.content else None,
                }
            )
        return HttpRequest("GET", url, bearer(credential) | {"Pragma": "no-cache"}, params)

    def read_search(self, reply: HttpReply, query: ProviderQuery) -> ProviderResults:
        body = reply.json()
        if reply.status != 200 or dig(body, "error"):
            raise _refusal(reply, dig(body, "error"))
        if not (isinstance(body, dict) and body.keys() & {"queryContext", "webPages"}):
            raise unreadable(reply)
        hits = [
            Hit(
                url=page.get("url"),
                title=page.get("name"),
                snippet=page.get("snippet"),
                published=page.get("datePublished"),
                score=page.get("score"),
                content=page.get("content") if query.content else None,
            )
            for page in optional_list(reply, dig(body, "webPages", "value"))
        ]
        return ProviderResults(hits, answer_from_snippets=query.answer is not False)


def _is_serp(endpoint: str) -> bool:
    return urlsplit(endpoint).path.rstrip("/").endswith("/serp")


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:  # Its message may quote the URL.
        return False


def _refusal(reply: HttpReply, error: object) -> AttemptError:
    code = as_code(dig(error, "code"))
    status = _STATUS_OF_CODE.get(code, 200) if reply.status == 200 else reply.status
    text = dig(error, "message")
    own = as_text(dig(error, "code")).isdigit()
    return failure(
        reply, meaning(status), own=own, code=code, text=text, advice=_ADVICE.get(status)
    )
