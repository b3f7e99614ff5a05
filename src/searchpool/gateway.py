"""For hosts: make sure that our gateway listens, and print what is needed to reach it.

`connect` writes `python -m searchpool.gateway` into hosts' settings, so this name must stay.
"""

import gc
import json
import sys

from searchpool.launcher import GatewayError, ensure_running, ensure_token
from searchpool.launcher.arguments import home_from, parser_with_home


def main() -> None:
    parser = parser_with_home("searchpool.gateway")
    parser.add_argument("--token", action="store_true", help="print only the token for searching")
    arguments = parser.parse_args()
    home, port = home_from(arguments), arguments.port
    try:
        if arguments.token:
            print(ensure_token(home, port))
        else:
            print(json.dumps(ensure_running(home, port=port).access()))
    except GatewayError as error:
        sys.exit(str(error))
    gc.freeze()  # The host waits for the exit, which would first look through all that is loaded.


if __name__ == "__main__":
    main()
