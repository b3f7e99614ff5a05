"""The registry names every adapter correctly, and imports only those that are looked up."""

import subprocess
import sys

from searchpool.providers import PROVIDERS, READERS

LOOK_UP_SERPER = """
import sys
from searchpool.providers import PROVIDERS, READERS, canonical_name

assert canonical_name("Serper") in READERS and "nobody" not in PROVIDERS
print(*(name for name in PROVIDERS if f"searchpool.providers.{name}" in sys.modules))
"""


def test_the_registry_agrees_with_the_adapters():
    assert list(PROVIDERS) == [provider.name for provider in PROVIDERS.values()]
    readers = [name for name, each in PROVIDERS.items() if hasattr(each, "read_pages")]
    assert (list(READERS), len(READERS)) == (readers, len(readers))


def test_looking_up_one_provider_imports_no_other():
    loaded = subprocess.check_output([sys.executable, "-c", LOOK_UP_SERPER], text=True)
    assert loaded.split() == ["serper"]
