import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.scheduling.rate import Limit, Pace, book
from tests.support.world import busiest

NOW = 1_000_000.0


def starts_of(limit, gaps, within=1e9):
    pace, now, starts = Pace(), NOW, []
    for gap in gaps:
        now += gap
        start_at, pace = book(Pace.decode(pace.encode()), limit, now, within, 0)
        starts.append(start_at)
    return starts


@given(
    rpm=st.floats(1, 20_000),
    burst=st.integers(1, 200),
    qps=st.none() | st.floats(0.1, 300),
    gaps=st.lists(st.sampled_from([0, 0, 0, 0.01, 0.3, 1, 70]), min_size=1, max_size=400),
)
def test_no_span_holds_more_starts_than_the_limits_allow(rpm, burst, qps, gaps):
    starts = starts_of(Limit.of(rpm, burst, qps), gaps)

    assert starts == sorted(starts)
    for seconds in (1, 10, 60):
        assert busiest(starts, seconds) <= burst + seconds * rpm / 60 + 1e-6
    if qps and burst > 1:
        assert busiest(starts, 1.049) <= max(1, qps)


@pytest.mark.parametrize("qps", [1, 3, 20, 51, 333])
def test_a_saturated_limit_is_used_to_at_least_92_percent(qps):
    starts = starts_of(Limit.of(1e6, 10**6, qps), [0] * (qps * 101))
    assert sum(start < NOW + 100 for start in starts) >= 0.92 * qps * 100


def test_without_a_burst_the_spacing_has_a_margin():
    first, second = starts_of(Limit.of(60, 1, None), [0, 0])
    assert second - first == pytest.approx(1.05)


def test_a_slot_that_is_too_far_off_is_not_booked():
    assert starts_of(Limit.of(6, 2, None), [0, 0, 0, 10], within=5) == [NOW, NOW, None, NOW + 10]


def test_raising_the_rate_shortens_what_is_owed():
    _, pace = book(Pace(), Limit.of(1, 1, None), NOW, 0, 0)
    assert book(pace, Limit.of(600, 1, None), NOW + 1, 0, 0).start_at == NOW + 1


def test_bookings_made_before_the_clock_went_back_are_void():
    limit = Limit.of(1, 1, None)
    _, pace = book(Pace(), limit, NOW, 0, 0)
    assert book(pace, limit, NOW - 3600, 0, 0).start_at == NOW - 3600
