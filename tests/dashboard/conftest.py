import pytest

from searchpool.server.dashboard import sign_in_url
from tests.support.browser import browser, page  # noqa: F401
from tests.support.sim import write_home


@pytest.fixture
def start(page, home, sim, gateway):  # noqa: F811
    """Writes the home as `write_home` does, and opens a tab of a gateway on it, signed in.

    The page must end without a complaint, other than the browser's note of a refused call.
    """

    def start(tab="Overview", **settings):
        write_home(home, sim, **settings)
        served = gateway()
        page.goto(sign_in_url(served.url, served.admin_token))
        page.get_by_role("tab", name=tab).click()
        return served

    yield start
    assert [text for text in page.complaints if "status of 40" not in text] == []
    page.close()
