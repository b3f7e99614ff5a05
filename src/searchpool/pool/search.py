"""A search as an failover: fit it to each provider, clean the answer, drop a guess that failed."""

from collections.abc import Sequence

from searchpool.model import SearchResult
from searchpool.pool.balancer import Deadline
from searchpool.pool.commons import Commons
from searchpool.pool.failover import Failover
from searchpool.pool.failure import skip_notices
from searchpool.pool.groups import KeyGroup
from searchpool.pool.keys import KeySet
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


class SearchOperation:
    timed = True

    def __init__(self, plan: KeySet, parsed: ParsedRequest, overrides: Overrides) -> None:
        self.logged_query = parsed.request.query if plan.config.log_queries else None
        self._wish = parsed
        self._overrides = overrides
        self._snippet_chars = plan.config.max_snippet_chars
        self._relaxed = False
        self._prepared: dict[KeyGroup, tuple[AnyProvider, Fitted]] = {}

    def relax(self) -> None:
        """Send no inferred time or topic filter from now on."""
        self._relaxed = True
        self._prepared.clear()

    def fitted(self, group: KeyGroup) -> Fitted:
        return self._prepare(group)[1]

    def cost(self, group: KeyGroup) -> float:
        provider, fitted = self._prepare(group)
        return provider.credits(fitted.query)

    def queries(self, group: KeyGroup) -> Sequence[str]:
        return [self.fitted(group).query.text]

    def request(self, group: KeyGroup, credential: Credential) -> HttpRequest:
        provider, fitted = self._prepare(group)
        return provider.search_request(fitted.query, credential)

    def read(self, group: KeyGroup, reply: HttpReply) -> ProviderResults:
        provider, fitted = self._prepare(group)
        return provider.read_search(reply, fitted.query)

    def _prepare(self, group: KeyGroup) -> tuple[AnyProvider, Fitted]:
        if group not in self._prepared:
            provider = group.provider
            if options := self._overrides.get(group.name):
                provider = provider.with_options(options)
            fitted = fit(
                self._wish,
                provider.settings.policy(),
                provider.capabilities,
                provider=group.name,
                snippet_chars=self._snippet_chars,
                relaxed=self._relaxed,
            )
            self._prepared[group] = provider, fitted
        return self._prepared[group]


class Search:
    """One search over some groups, answered by one of them."""

    def __init__(
        self,
        commons: Commons,
        plan: KeySet,
        parsed: ParsedRequest,
        overrides: Overrides,
        groups: Sequence[KeyGroup],
        deadline: Deadline,
    ) -> None:
        self._commons = commons
        self._plan = plan
        self._query = parsed.request.query
        self._operation = operation = SearchOperation(plan, parsed, overrides)
        tiers = [groups]
        if parsed.has_explicit_filter and len(groups) > 1:
            able = [group for group in groups if operation.fitted(group).honours_request]
            tiers = [able, [group for group in groups if group not in able]]
        self.failover = Failover(commons, plan, operation, tiers, deadline)

    async def run(self) -> SearchResult:
        notices = [KEYLESS_NOTICE] if self._plan.snapshot.keyless else []
        member, found = await self.failover.run()
        fitted = self._operation.fitted(member.group)
        cleaned = clean(found, fitted)
        if fitted.guessed and not cleaned.sources:
            notices.append("The filter inferred from the query found nothing, so it was dropped.")
            self._operation.relax()
            member, found = await self.failover.run()
            fitted = self._operation.fitted(member.group)
            cleaned = clean(found, fitted)

        groups, attempts = self.failover.groups, self.failover.attempts
        if passed_over := groups[: groups.index(member.group)]:
            notices += skip_notices(passed_over, attempts, self._commons.shared.now())
        return SearchResult(
            query=self._query,
            answer=cleaned.answer,
            provider=member.group.name,
            key_id=member.key.id,
            truncated=cleaned.truncated,
            sources=cleaned.sources,
            notices=(*notices, *fitted.notices, *cleaned.notices),
            attempts=tuple(attempts),
            extras=found.extras,
        )
