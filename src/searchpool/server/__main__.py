"""The process that `searchpool.launcher` starts on demand."""

import sys

from searchpool.config.home import home_from, parser_with_home
from searchpool.errors import SearchError
from searchpool.server.serve import serve

if __name__ == "__main__":
    arguments = parser_with_home("searchpool.server").parse_args()
    try:
        serve(home_from(arguments), port=arguments.port, on_demand=True)
    except SearchError as error:
        sys.exit(error.message)
