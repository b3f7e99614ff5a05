"""Scores for the formats that require one, where the vendor gave none."""

from searchpool.model import MAX_RESULTS

# Clients sort by score, and many drop what is under 0.5, so all stay above that.
_BY_RANK = tuple(round(1 - 0.02 * rank, 2) for rank in range(MAX_RESULTS))


def score_by_rank(count: int) -> tuple[float, ...]:
    """Descending scores that keep the results in their order."""
    return _BY_RANK[:count]
