"""The `searchpool` command, also run as `python -m searchpool`."""

import gc
import sys

from searchpool.cli.app import run

_ALLOCATIONS_PER_COLLECTION = 100_000


def main() -> None:
    # A command spends most of its time on imports, which leave no garbage. Collecting during them,
    # and again at exit, would take a large share of a search's time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
