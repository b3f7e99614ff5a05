"""The registry names every adapter correctly, and imports only those that are looked up."""

import subprocess
import sys

from searchpool.providers import BUILT_IN

LOOK_UP_SERPER = """
import sys
from searchpool.providers import BUILT_IN

assert BUILT_IN.reads(BUILT_IN.canonical("Serper")) and "nobody" not in BUILT_IN
print(*(name for name in BUILT_IN if f"searchpool.providers.{name}" in sys.modules))
"""


def test_the_registry_agrees_with_the_adapters():
    assert list(BUILT_IN) == [provider.name for provider in BUILT_IN.values()]
    readers = [name for name, each in BUILT_IN.items() if hasattr(each, "read_pages")]
    assert list(filter(BUILT_IN.reads, BUILT_IN)) == readers


def test_looking_up_one_provider_imports_no_other():
    loaded = subprocess.check_output([sys.executable, "-c", LOOK_UP_SERPER], text=True)
    assert loaded.split() == ["serper"]
