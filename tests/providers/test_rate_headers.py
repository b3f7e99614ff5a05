import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchpool.providers.replies import rate_hint
from tests.providers.harness import NOW, ask, reply

PARTS = ("limit", "remaining", "reset", "policy")


def family(*values, prefix="x-ratelimit"):
    return {f"{prefix}-{part}": v for part, v in zip(PARTS, values, strict=False) if v is not None}


def hint(headers):
    return rate_hint(reply("", 200, headers))


@pytest.mark.parametrize("prefix", ["x-ratelimit", "ratelimit"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (("1, 2000", "0, 1500", "1, 1204364", "1;w=1, 2000;w=2592000"), (1, 1)),
        (("50, 0", "49, 0", "1, 600", "50;w=1, 0;w=2592000"), (50, None)),
        (("1, 2000", "1, 0", "1, 600", "1;w=1, 2000;w=2592000"), (1, None)),
        (("1, 2000", "0, 0", "1, 1204364"), (None, 1)),
        (("10, 60", "0, 0", "1, 42", "10;w=1, 60;w=60"), (1, 42)),
        (("60", "0", "42", "10;w=1, 60;w=60"), (1, 42)),
        (("900", "0", "42", "10;w=1, 900;w=86400"), (10, None)),
        (("30, 30;w=60", "0", "42"), (0.5, 42)),
        (("36", "0", "3600", "36;w=3600"), (0.01, 3600)),
        (("100", "0", "1.5"), (None, 1.5)),
        ((None, "0", "30"), (None, 30)),
        (("100", "0", f"{NOW + 30:.0f}"), (None, 30)),
        (("100", "0", f"{(NOW + 30) * 1000:.0f}"), (None, 30)),
        (("100", "0", f"{NOW - 30:.0f}"), None),
        (("100", "0", "3601"), None),
        (("100", "0"), None),
        (("100", "7", "30"), None),
        (("0", "0", "30"), None),
    ],
)
def test_separate_headers(prefix, values, expected):
    assert hint(family(*values, prefix=prefix)) == expected


@pytest.mark.parametrize(
    ("policy", "state", "expected"),
    [
        ("30;w=60", "", (0.5, None)),
        ("30;w=60", "limit=30, remaining=0, reset=5", (0.5, 5)),
        ('"day";q=900;w=86400, "burst";q=30;w=60', '"burst";r=0;t=5', (0.5, 5)),
        ('"day";q=900;w=86400, "burst";q=30;w=60', '"burst";r=9;t=5, "day";r=0;t=50', (0.5, None)),
        ('"size";q=9000;qu="content-bytes";w=60', '"size";r=10;t=5', None),
    ],
)
def test_the_combined_header(policy, state, expected):
    assert hint({"ratelimit-policy": policy, "ratelimit": state}) == expected


@pytest.mark.parametrize("odd", ["nan", "inf", "-1", "1e400", "9" * 5000, "soon", "٣", ";", "1_0"])
def test_a_hostile_value_gives_nothing(odd):
    assert hint(family(odd, "0", "5")) is None
    assert hint(family("9", odd, "5")) is None
    assert hint(family("9", "0", odd)) is None
    assert hint(family("9", "1", "5", f"9;w={odd}")) is None
    assert hint(family("9", "1", "5", f"{odd};w=1")) is None


@pytest.mark.parametrize("policy", ["9;w=0", "0.000001;w=1"])
def test_an_impossible_policy_gives_nothing(policy):
    assert hint(family("9", "1", "5", policy)) is None


@given(
    st.dictionaries(
        st.sampled_from([*family(*PARTS), *family(*PARTS, prefix="ratelimit"), "ratelimit"]),
        st.lists(st.sampled_from([*"019,;=.", ";w=", ";q=", ";r=", ";t=", "remaining="])).map(
            "".join
        ),
    )
)
def test_any_headers_give_usable_figures_or_none(headers):
    per_second, wait = hint(headers) or (None, None)
    assert per_second is None or 0 < per_second < math.inf
    assert wait is None or 0 <= wait <= 3600


def test_a_reply_without_such_headers_costs_three_lookups():
    looked_up = []

    class Headers:
        def __contains__(self, name):
            looked_up.append(name)
            return False

    assert hint(Headers()) is None
    assert len(looked_up) <= 3


async def test_braves_headers_give_the_keys_rate(connect):
    line = connect("brave")
    line.key = line.vendor.add_key(qps=1)
    answer = await line.send(line.provider.search_request(ask(), line.credential))
    assert rate_hint(answer) == (1, 1)
