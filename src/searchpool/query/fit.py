"""Fitting a request to one provider: what is sent, and what is left to check on the results.

For each filter the request comes first, then the provider's fixed setting, then a guess.
"""

import re
from typing import TypeVar

from searchpool.messages import Message
from searchpool.query.dates import Period
from searchpool.query.intent import NO_INTENT, Intent
from searchpool.query.provider import Capabilities, Policy, ProviderQuery, Switch
from searchpool.query.request import ParsedRequest
from searchpool.query.text import shorten
from searchpool.query.urls import as_filter, covers, is_suffix, not_this, only_these

T = TypeVar("T")

# Vendors have answered longer block lists with nothing at all, even within their stated limits.
_MAX_EXCLUDED_SENT = 50
_MAX_OPERATORS = 10
_EXTRA_RESULTS_FACTOR = 3
_OPERATOR = re.compile(
    r'"|\b(?:site|(?:all)?in(?:url|title|text)|filetype|ext|before|after):\S', re.IGNORECASE
)


def fit(
    parsed: ParsedRequest,
    policy: Policy,
    capabilities: Capabilities,
    *,
    provider: str,
    snippet_chars: int,
    relaxed: bool = False,
) -> "Fitted":
    """Fit a request to what the provider takes. `relaxed` leaves out the guessed time and topic."""
    fitted = Fitted(parsed, policy, capabilities, provider)
    fitted.query.snippet_chars = None if parsed.request.verbatim else snippet_chars
    if capabilities.fits_itself:
        fitted.pass_on()
        return fitted
    has_lists = parsed.include_domains or parsed.exclude_domains or policy.exclude_domains
    if has_lists or parsed.sites or policy.include_domains != "auto":
        fitted.fit_domains()
    else:
        fitted.fit_text(parsed.query)
    fitted.fit_preferences()
    intent = NO_INTENT if relaxed else parsed.intent
    if parsed.period or policy.time != "auto" or intent.period:
        fitted.fit_time(intent)
    if parsed.request.topic or policy.topic != "auto" or intent.topic:
        fitted.fit_topic(intent)
    fitted.fit_count()
    return fitted


class Fitted:
    """A search made ready for one provider. `fit` takes it through the steps that it needs."""

    honours_request = True
    """The provider itself applies every explicit filter."""
    guessed = False
    """A time or topic filter was inferred and sent."""
    allowed: frozenset[str] = frozenset()
    """Checked on every result, as is `blocked`, whatever the provider was told."""
    blocked: frozenset[str] = frozenset()
    period: Period | None = None
    """Checked on every result too."""
    period_applied = True
    """Whether the provider applied the period itself, so that undated results can be trusted."""

    def __init__(self, parsed: ParsedRequest, policy: Policy, can: Capabilities, provider: str):
        self.parsed = parsed
        self.policy = policy
        self.can = can
        self.provider = provider
        self.query = ProviderQuery(parsed.query, parsed.request.max_results, parsed.today)
        self.notices = parsed.notices

    def allows(self, place: str) -> bool:
        """Whether a host and path pass the domain filters."""
        is_allowed = not self.allowed or covers(self.allowed, place)
        return is_allowed and not (self.blocked and covers(self.blocked, place))

    def pass_on(self) -> None:
        """Give another pool the request with our fixed settings. It makes any guesses itself."""
        parsed, policy, query = self.parsed, self.policy, self.query
        request, time = parsed.request, _fixed(policy.time)
        self.period = parsed.period
        query.include_domains = parsed.include_domains or _fixed(policy.include_domains) or ()
        query.exclude_domains = parsed.exclude_domains + policy.exclude_domains
        query.time_range = time if isinstance(time, str) and not self.period else request.time_range
        query.start_date, query.end_date = request.start_date, request.end_date
        query.topic = request.topic or _fixed(policy.topic)
        query.country, query.language = parsed.country, parsed.language_tag
        query.answer, query.content = request.include_answer, request.include_content
        # A request has only this one switch for all guesses.
        no_guesses = {"off", ()} & {policy.topic, policy.time, policy.include_domains}
        query.request = request.model_copy(update={"verbatim": True}) if no_guesses else request

    def fit_domains(self) -> None:
        parsed, sites, setting = self.parsed, self.parsed.sites, self.policy.include_domains
        include = parsed.include_domains or _fixed(setting) or ()
        exclude, words = parsed.exclude_domains, parsed.query
        if sites and setting not in ("off", ()):
            clash = include and sites.include and set(include) != set(sites.include)
            self.notices += (Message("site_ignored" if clash else "site_read"),)
            include = include or sites.include
            exclude, words = exclude + sites.exclude, sites.rest
        exclude = tuple(dict.fromkeys(exclude + self.policy.exclude_domains))
        operators = self._send_domains(include, exclude) if include or exclude else ""
        # With no list to move them to, the query's own operators are best left as they were typed.
        if not (
            sites
            and (self.can.site_operator or not self.policy.domains)
            and (include, exclude) == (sites.include, sites.exclude)
            and not (self.query.include_domains or self.query.exclude_domains)
            and self._within_limits(parsed.query) == parsed.query
        ):
            self.fit_text(words, operators)

    def fit_text(self, words: str, operators: str = "") -> None:
        kept = self._within_limits(words, beside=operators)
        if kept != words:
            self._note("query_shortened", before=len(words), after=len(kept))
        self.query.text = f"{kept} {operators}" if operators else kept

    def fit_preferences(self) -> None:
        parsed, request, can = self.parsed, self.parsed.request, self.can
        if parsed.country:
            self.query.country = self._if_able(can.country, "country", parsed.country)
        if parsed.language_tag:
            self.query.language = self._if_able(can.language, "language", parsed.language_tag)
        if request.include_answer is not None:
            self.query.answer = self._if_able(can.answer, "include_answer", request.include_answer)
        self.query.content = request.include_content if can.content else None

    def fit_time(self, intent: Intent) -> None:
        parsed, time = self.parsed, self.policy.time
        if parsed.period:
            if parsed.request.time_range and not parsed.period.time_range:
                self.notices += (Message("range_ignored"),)
            self._require(parsed.period)
            self.honours_request &= self.period_applied
        elif time == "auto":
            if intent.period and (sent := self._send_period(intent.period)):
                self.period, self.guessed = sent, True
                words = intent.period_words
                self.notices += (Message("inferred_period", words=words, period=sent.described),)
        elif time != "off":
            period = Period.rolling(time, parsed.today) if isinstance(time, str) else Period(time)
            self._require(period)

    def fit_topic(self, intent: Intent) -> None:
        topic = self.parsed.request.topic or self.policy.topic
        if topic == "auto":
            # A vendor may take a country only without a topic, and what was asked beats a guess.
            if intent.topic in self.can.topics and not self.query.country:
                self.query.topic, self.guessed = intent.topic, True
                words = intent.topic_words
                self.notices += (Message("inferred_topic", words=words, topic=intent.topic),)
        elif topic in self.can.topics and topic != "general":
            self.query.topic = topic
        elif self.parsed.request.topic not in (None, "general"):
            self.honours_request = False
            self._note("topic_ignored", topic=topic)

    def fit_count(self) -> None:
        most = self.can.results
        if self.can.results_with_operators and _OPERATOR.search(self.query.text):
            most = self.can.results_with_operators
        self.query.count = min(self.query.count, most)
        if self.parsed.request.max_results > most:
            self._note("fewer_results", count=most)

    def _if_able(self, able: bool, field: str, wanted: T) -> T | None:
        if wanted and not able:
            self._note("field_ignored", field=field)
        return wanted if able else None

    def _send_domains(self, include: tuple[str, ...], exclude: tuple[str, ...]) -> str:
        """Fill the provider's lists, and return operators for what they cannot hold."""
        query, can = self.query, self.can
        self.allowed, self.blocked = as_filter(include), as_filter(exclude)
        if self.policy.domains and all(covers(self.allowed, d) for d in self.policy.domains):
            can_filter = can.include_domains or can.site_operator
            include = include if can_filter else ()  # It finds nothing outside them anyway.
        # Some vendors fail on lists that contradict each other.
        if still_allowed := tuple(d for d in include if not covers(self.blocked, d)):
            include = still_allowed
        elif include:
            exclude = ()
            self.notices += (Message("all_excluded"),)

        terms: list[str] = []
        hosts = (domain.partition("/")[0] for domain in include)
        listed = include if can.domain_paths else tuple(dict.fromkeys(hosts))
        # Part of an allow list would hide the other domains, so it goes whole or not at all.
        fits = len(listed) <= can.include_domains and not any(map(is_suffix, listed))
        if fits and listed == include:
            query.include_domains = include
        elif len(include) > _MAX_OPERATORS or not self._add_operator(terms, only_these(include)):
            query.include_domains = listed if fits else ()
            self._filter_domains_here("include_domains", include)

        if can.both_domain_lists or not query.include_domains:
            listable = tuple(
                d for d in exclude if not is_suffix(d) and (can.domain_paths or "/" not in d)
            )
            query.exclude_domains = listable[: min(can.exclude_domains, _MAX_EXCLUDED_SENT)]
        # What lies outside the allow list is kept out already.
        unlisted = [
            domain
            for domain in exclude
            if domain not in query.exclude_domains
            and (not query.include_domains or covers(self.allowed, domain))
        ]
        if unsent := tuple(d for d in unlisted if not self._add_operator(terms, not_this(d))):
            self._filter_domains_here("exclude_domains", unsent)
        return " ".join(terms)

    def _filter_domains_here(self, field: str, domains: tuple[str, ...]) -> None:
        parsed = self.parsed
        typed = parsed.sites.include + parsed.sites.exclude if parsed.sites else ()
        requested = parsed.include_domains + parsed.exclude_domains + typed
        self.honours_request &= set(domains).isdisjoint(requested)
        self._filter_here("domains_filtered_here", field=field)

    def _add_operator(self, terms: list[str], term: str) -> bool:
        """Operators may take up to half of the query's room."""
        can, together = self.can, " ".join([*terms, term])
        if (
            not can.site_operator
            or len(terms) >= _MAX_OPERATORS
            or (can.query_chars and len(together) > can.query_chars // 2)
            or (can.query_words and len(together.split()) > can.query_words // 2)
        ):
            return False
        terms.append(term)
        return True

    def _within_limits(self, text: str, beside: str = "") -> str:
        can = self.can
        if can.query_words:
            room = can.query_words - len(beside.split())
            words = text.split(maxsplit=room)
            if len(words) > room:
                text = " ".join(words[:room])
        if can.query_chars:
            text = shorten(text, can.query_chars - (len(beside) + 1 if beside else 0))
        return text

    def _require(self, period: Period) -> None:
        """Have the provider apply a period, as far as it can."""
        self.period = period
        self.period_applied = period.has_same_days(self._send_period(period), self.parsed.today)
        if not self.period_applied:
            self._filter_here("time_filtered_here", period=period.described)

    def _send_period(self, period: Period) -> Period | None:
        sent = period.as_taken_by(self.can, self.parsed.today)
        if sent and sent.time_range:
            self.query.time_range = sent.time_range
        elif sent:
            self.query.start_date, self.query.end_date = sent.start, sent.end
        return sent

    def _filter_here(self, notice: str, **values: str) -> None:
        """Ask for spare results, as far as they cost nothing."""
        can, request = self.can, self.parsed.request
        if not (can.content_costs_extra and request.include_content):
            wanted = request.max_results * _EXTRA_RESULTS_FACTOR
            free = min(wanted, can.results_at_base_price or wanted)
            self.query.count = max(self.query.count, free)
        self._note(notice, **values)

    def _note(self, code: str, **values: object) -> None:
        """Add a notice that names the provider."""
        self.notices += (Message(code, provider=self.provider, **values),)


def _fixed(setting: Switch | T) -> T | None:
    """The value that a setting fixes, if it does."""
    return None if setting in ("auto", "off") else setting
