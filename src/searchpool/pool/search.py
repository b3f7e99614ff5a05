"""A search as an errand: fit it to each provider, clean the answer, drop a guess that failed."""

from collections.abc import Sequence

from searchpool.model import SearchResult
from searchpool.pool.chooser import Budget
from searchpool.pool.commons import Commons
from searchpool.pool.errand import Errand
from searchpool.pool.failure import skip_notices
from searchpool.pool.lane import Lane
from searchpool.pool.plan import Plan
from searchpool.pool.routing import Overrides
from searchpool.providers.base import AnyProvider, Credential
from searchpool.query.clean import clean
from searchpool.query.fit import Fitted, fit
from searchpool.query.provider import ProviderResults
from searchpool.query.request import ParsedRequest
from searchpool.wire import HttpReply, HttpRequest

KEYLESS_NOTICE = (
    "No key is set up, so the anonymous tier answered, which allows one search a second. "
    "Add a key with `searchpool keys add`."
)


class SearchJob:
    timed = True

    def __init__(self, plan: Plan, parsed: ParsedRequest, overrides: Overrides) -> None:
        self.logged_query = parsed.request.query if plan.config.log_queries else None
        self._wish = parsed
        self._overrides = overrides
        self._snippet_chars = plan.config.max_snippet_chars
        self._relaxed = False
        self._prepared: dict[Lane, tuple[AnyProvider, Fitted]] = {}

    def relax(self) -> None:
        """Send no inferred time or topic filter from now on."""
        self._relaxed = True
        self._prepared.clear()

    def fitted(self, lane: Lane) -> Fitted:
        return self._prepare(lane)[1]

    def cost(self, lane: Lane) -> float:
        provider, fitted = self._prepare(lane)
        return provider.credits(fitted.query)

    def queries(self, lane: Lane) -> Sequence[str]:
        return [self.fitted(lane).query.text]

    def request(self, lane: Lane, credential: Credential) -> HttpRequest:
        provider, fitted = self._prepare(lane)
        return provider.search_request(fitted.query, credential)

    def read(self, lane: Lane, reply: HttpReply) -> ProviderResults:
        provider, fitted = self._prepare(lane)
        return provider.read_search(reply, fitted.query)

    def _prepare(self, lane: Lane) -> tuple[AnyProvider, Fitted]:
        if lane not in self._prepared:
            provider = lane.provider
            if options := self._overrides.get(lane.name):
                provider = provider.with_options(options)
            fitted = fit(
                self._wish,
                provider.settings.policy(),
                provider.capabilities,
                provider=lane.name,
                snippet_chars=self._snippet_chars,
                relaxed=self._relaxed,
            )
            self._prepared[lane] = provider, fitted
        return self._prepared[lane]


class Search:
    """One search over some lanes, answered by one of them."""

    def __init__(
        self,
        commons: Commons,
        plan: Plan,
        parsed: ParsedRequest,
        overrides: Overrides,
        lanes: Sequence[Lane],
        budget: Budget,
    ) -> None:
        self._commons = commons
        self._plan = plan
        self._query = parsed.request.query
        self._job = job = SearchJob(plan, parsed, overrides)
        tiers = [lanes]
        if parsed.has_explicit_filter and len(lanes) > 1:
            able = [lane for lane in lanes if job.fitted(lane).honours_request]
            tiers = [able, [lane for lane in lanes if lane not in able]]
        self.errand = Errand(commons, plan, job, tiers, budget)

    async def run(self) -> SearchResult:
        notices = [KEYLESS_NOTICE] if self._plan.snapshot.keyless else []
        member, found = await self.errand.run()
        fitted = self._job.fitted(member.lane)
        cleaned = clean(found, fitted)
        if fitted.guessed and not cleaned.sources:
            notices.append("The filter inferred from the query found nothing, so it was dropped.")
            self._job.relax()
            member, found = await self.errand.run()
            fitted = self._job.fitted(member.lane)
            cleaned = clean(found, fitted)

        lanes, attempts = self.errand.lanes, self.errand.attempts
        if passed_over := lanes[: lanes.index(member.lane)]:
            notices += skip_notices(passed_over, attempts, self._commons.shared.now())
        return SearchResult(
            query=self._query,
            answer=cleaned.answer,
            provider=member.lane.name,
            key_id=member.key.id,
            truncated=cleaned.truncated,
            sources=cleaned.sources,
            notices=(*notices, *fitted.notices, *cleaned.notices),
            attempts=tuple(attempts),
            extras=found.extras,
        )
