"""What the vendors' page readers find at a URL."""

from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Self

from tests.simulators.pages import Page, page_at


@dataclass(frozen=True, slots=True)
class WebPage:
    """A URL as its site serves it. The text and the title are made up unless given."""

    text: str | None = None
    title: str | None = None
    # Any status from 400 up comes with the site's error page.
    status: int = 200
    # The vendor gives up on it. That is answered at once; `faults.stall` makes a call wait.
    slow: bool = False
    redirects_to: str | None = None
    pdf_pages: int = 0
    published: datetime | None = None

    @classmethod
    def long(cls, chars: int) -> Self:
        """Numbered paragraphs, to that length."""
        text = "\n\n".join(f"This is paragraph {n}." for n in range(chars // 20 + 1))
        return cls(text[: chars - 1] + ".")

    @property
    def readable(self) -> bool:
        return self.status < 400 and not self.slow

    @property
    def gone(self) -> bool:
        return self.status in (404, 410)

    def at(self, url: str) -> Page:
        usual, url = page_at(url), self.redirects_to or url
        if self.status >= 400:
            return Page(url, str(self.status), HTTPStatus(self.status).phrase)
        title = usual.title if self.title is None else self.title
        text = usual.text if self.text is None else self.text
        return Page(url, title, text, published=self.published or usual.published)
