name: searchpool
description: Web search through searchpool
kind: backend
provides_web_providers: [searchpool]
