"""Fitting a request to one provider: what is sent, and what is left to check on the results.

For each filter the request comes first, then the provider's fixed setting, then a guess.
"""

import datetime
import re
from dataclasses import dataclass

from searchpool.messages import Message
from searchpool.models import Topic
from searchpool.query.dates import Period
from searchpool.query.provider import Capabilities, Policy, ProviderQuery
from searchpool.query.request import ParsedRequest
from searchpool.query.text import shorten
from searchpool.query.urls import as_filter, covers, host_of, is_suffix, not_this, only_these

# Vendors have answered longer block lists with nothing at all, even within their stated limits.
_MAX_EXCLUDED_SENT = 50
_MAX_OPERATORS = 10
_EXTRA_RESULTS_FACTOR = 3
_OPERATOR = re.compile(
    r'"|\b(?:site|(?:all)?in(?:url|title|text)|filetype|ext|before|after):\S', re.IGNORECASE
)


@dataclass(slots=True)
class Fitted:
    """A search made ready for one provider."""

    parsed: ParsedRequest
    provider: str
    query: ProviderQuery
    notices: tuple[Message, ...] = ()
    honours_request: bool = True
    """The provider itself applies every explicit filter."""
    guessed: bool = False
    """A time or topic filter was inferred and sent."""
    allowed: frozenset[str] = frozenset()
    """Checked on every result, as is `blocked`, whatever the provider was told."""
    blocked: frozenset[str] = frozenset()
    period: Period | None = None
    """Checked on every result too."""
    period_applied: bool = True
    """Whether the provider applied the period itself, so that undated results can be trusted."""


def fit(
    parsed: ParsedRequest,
    policy: Policy,
    capabilities: Capabilities,
    *,
    provider: str,
    snippet_chars: int,
    relaxed: bool = False,
) -> Fitted:
    """Fit a request to what the provider takes. `relaxed` leaves out the guessed time and topic."""
    request = parsed.request
    query = ProviderQuery(parsed.query, request.max_results, parsed.today)
    query.snippet_chars = None if request.verbatim else snippet_chars
    fitted = Fitted(parsed, provider, query, parsed.notices)
    if capabilities.fits_itself:
        _pass_on(parsed, policy, query)
        fitted.period = parsed.period
        return fitted
    fitting = _Fitting(fitted, policy, capabilities, may_guess=not relaxed)
    fitting.fit_query_and_domains()
    fitting.fit_preferences()
    fitting.fit_time()
    fitting.fit_topic()
    fitting.fit_count()
    return fitted


def _pass_on(parsed: ParsedRequest, policy: Policy, query: ProviderQuery) -> None:
    """Give another pool the request with our fixed settings. It makes any guesses itself."""
    request, domains, time = parsed.request, policy.include_domains, policy.time
    fixed_domains = domains if isinstance(domains, tuple) else ()
    query.include_domains = parsed.include_domains or fixed_domains
    query.exclude_domains = parsed.exclude_domains + policy.exclude_domains
    query.time_range = request.time_range
    query.start_date, query.end_date = request.start_date, request.end_date
    if not parsed.period and isinstance(time, str) and time != "auto" and time != "off":
        query.time_range = time
    fixed_topic = None if policy.topic == "auto" or policy.topic == "off" else policy.topic
    query.topic = request.topic or fixed_topic
    query.country, query.language = parsed.country, parsed.language_tag
    query.answer, query.content = request.include_answer, request.include_content
    # A request has only this one switch for all guesses.
    no_guesses = "off" in (policy.topic, time, domains) or domains == ()
    query.request = request.model_copy(update={"verbatim": True}) if no_guesses else request


class _Fitting:
    """One step for each part of a search, each of which fills in its share of `fitted`."""

    def __init__(
        self, fitted: Fitted, policy: Policy, capabilities: Capabilities, *, may_guess: bool
    ):
        self.fitted = fitted
        self.parsed = fitted.parsed
        self.query = fitted.query
        self.provider = fitted.provider
        self.policy = policy
        self.capabilities = capabilities
        self.may_guess = may_guess

    def note(self, notice: Message) -> None:
        self.fitted.notices += (notice,)

    def fit_query_and_domains(self) -> None:
        include, exclude, words = self._choose_domains()
        operators = self._send_domains(include, exclude) if include or exclude else ""
        # With no list to move them to, the query's own operators are best left as they were typed.
        sites, query = self.parsed.sites, self.query
        if (
            sites
            and (self.capabilities.site_operator or not self.policy.domains)
            and (include, exclude) == (sites.include, sites.exclude)
            and not (query.include_domains or query.exclude_domains)
            and self._within_limits(self.parsed.query) == self.parsed.query
        ):
            return
        kept = self._within_limits(words, beside=operators)
        if kept != words:
            lengths = {"before": len(words), "after": len(kept)}
            self.note(Message("query_shortened", provider=self.provider, **lengths))
        query.text = f"{kept} {operators}" if operators else kept

    def fit_preferences(self) -> None:
        parsed, can, query = self.parsed, self.capabilities, self.query
        answer, content = parsed.request.include_answer, parsed.request.include_content
        query.country = parsed.country if can.country else None
        query.language = parsed.language_tag if can.language else None
        query.answer = answer if can.answer else None
        query.content = content if can.content else None
        if not (parsed.country or parsed.language_tag or answer):
            return
        for name, wanted, able in (
            ("country", parsed.country, can.country),
            ("language", parsed.language_tag, can.language),
            ("include_answer", answer, can.answer),
        ):
            if wanted and not able:
                self.note(Message("field_ignored", field=name, provider=self.provider))

    def fit_time(self) -> None:
        parsed, setting = self.parsed, self.policy.time
        if parsed.period:
            if parsed.request.time_range and not parsed.period.time_range:
                self.note(Message("range_ignored"))
            self.fitted.honours_request &= self._require(parsed.period)
        elif isinstance(setting, datetime.date):
            self._require(Period(setting))
        elif setting != "auto" and setting != "off":
            self._require(Period.rolling(setting, parsed.today))
        elif (
            setting == "auto"
            and self.may_guess
            and parsed.intent.period
            and (sent := self._send_period(parsed.intent.period))
        ):
            self.fitted.period, words = sent, parsed.intent.period_words
            self._note_guess(Message("inferred_period", words=words, period=sent.described))

    def fit_topic(self) -> None:
        parsed, setting = self.parsed, self.policy.topic
        fixed: Topic | None = None if setting == "auto" or setting == "off" else setting
        if topic := parsed.request.topic or fixed:
            if topic != "general" and topic in self.capabilities.topics:
                self.query.topic = topic
            elif topic != "general" and parsed.request.topic:
                self.fitted.honours_request = False
                self.note(Message("topic_ignored", topic=topic, provider=self.provider))
        # A vendor may take a country only without a topic, and what was asked for beats a guess.
        elif (
            setting == "auto"
            and self.may_guess
            and parsed.intent.topic in self.capabilities.topics
            and not self.query.country
        ):
            self.query.topic = topic = parsed.intent.topic
            self._note_guess(
                Message("inferred_topic", words=parsed.intent.topic_words, topic=topic)
            )

    def fit_count(self) -> None:
        can, query = self.capabilities, self.query
        most = can.results
        if can.results_with_operators and _OPERATOR.search(query.text):
            most = can.results_with_operators
        query.count = min(query.count, most)
        if self.parsed.request.max_results > most:
            self.note(Message("fewer_results", provider=self.provider, count=most))

    def _choose_domains(self) -> tuple[tuple[str, ...], tuple[str, ...], str]:
        """The allow list, the block list, and the query without the operators that fed them."""
        parsed, setting = self.parsed, self.policy.include_domains
        include = parsed.include_domains or (setting if isinstance(setting, tuple) else ())
        exclude, words = parsed.exclude_domains, parsed.query
        if parsed.sites and setting not in ("off", ()):
            if include and parsed.sites.include and set(include) != set(parsed.sites.include):
                self.note(Message("site_ignored"))
            else:
                self.note(Message("site_read"))
            include = include or parsed.sites.include
            exclude, words = exclude + parsed.sites.exclude, parsed.sites.rest
        return include, tuple(dict.fromkeys(exclude + self.policy.exclude_domains)), words

    def _send_domains(self, include: tuple[str, ...], exclude: tuple[str, ...]) -> str:
        """Fill the provider's lists, and return operators for what they cannot hold."""
        fitted, query, can = self.fitted, self.query, self.capabilities
        fitted.allowed, fitted.blocked = as_filter(include), as_filter(exclude)
        if self.policy.domains and all(covers(fitted.allowed, d) for d in self.policy.domains):
            can_filter = can.include_domains or can.site_operator
            include = include if can_filter else ()  # It finds nothing outside them anyway.
        # Some vendors fail on lists that contradict each other.
        if still_allowed := tuple(d for d in include if not covers(fitted.blocked, d)):
            include = still_allowed
        elif include:
            exclude = ()
            self.note(Message("all_excluded"))

        terms: list[str] = []
        listed = include if can.domain_paths else tuple(dict.fromkeys(map(host_of, include)))
        # Part of an allow list would hide the other domains, so it goes whole or not at all.
        fits = len(listed) <= can.include_domains and not any(map(is_suffix, listed))
        if fits and listed == include:
            query.include_domains = include
        elif len(include) > _MAX_OPERATORS or not self._add_operator(terms, only_these(include)):
            query.include_domains = listed if fits else ()
            self._filter_here("domains_filtered_here", field="include_domains")
            fitted.honours_request &= not self._is_requested(include)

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
            and (not query.include_domains or covers(fitted.allowed, domain))
        ]
        if unsent := tuple(d for d in unlisted if not self._add_operator(terms, not_this(d))):
            self._filter_here("domains_filtered_here", field="exclude_domains")
            fitted.honours_request &= not self._is_requested(unsent)
        return " ".join(terms)

    def _is_requested(self, domains: tuple[str, ...]) -> bool:
        parsed = self.parsed
        typed = parsed.sites.include + parsed.sites.exclude if parsed.sites else ()
        return not set(domains).isdisjoint(parsed.include_domains + parsed.exclude_domains + typed)

    def _add_operator(self, terms: list[str], term: str) -> bool:
        """Operators may take up to half of the query's room."""
        can = self.capabilities
        if not can.site_operator or len(terms) >= _MAX_OPERATORS:
            return False
        together = " ".join([*terms, term])
        if can.query_chars and len(together) > can.query_chars // 2:
            return False
        if can.query_words and len(together.split()) > can.query_words // 2:
            return False
        terms.append(term)
        return True

    def _within_limits(self, text: str, beside: str = "") -> str:
        can = self.capabilities
        if can.query_words:
            room = can.query_words - len(beside.split())
            words = text.split(maxsplit=room)
            if len(words) > room:
                text = " ".join(words[:room])
        if can.query_chars:
            text = shorten(text, can.query_chars - (len(beside) + 1 if beside else 0))
        return text

    def _require(self, period: Period) -> bool:
        """Apply a period one way or another, and say whether the provider does so itself."""
        self.fitted.period = period
        if period.has_same_days(self._send_period(period), self.parsed.today):
            return True
        self.fitted.period_applied = False
        self._filter_here("time_filtered_here", period=period.described)
        return False

    def _send_period(self, period: Period) -> Period | None:
        sent = period.as_taken_by(self.capabilities, self.parsed.today)
        if sent and sent.time_range:
            self.query.time_range = sent.time_range
        elif sent:
            self.query.start_date, self.query.end_date = sent.start, sent.end
        return sent

    def _filter_here(self, notice: str, **values: str) -> None:
        """Ask for spare results, as far as they cost nothing."""
        can, request = self.capabilities, self.parsed.request
        if not (can.content_costs_extra and request.include_content):
            wanted = request.max_results * _EXTRA_RESULTS_FACTOR
            self.query.count = max(
                self.query.count, min(wanted, can.results_at_base_price or wanted)
            )
        self.note(Message(notice, provider=self.provider, **values))

    def _note_guess(self, notice: Message) -> None:
        self.fitted.guessed = True
        self.note(notice)
