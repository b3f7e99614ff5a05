model: any
plugins:
  enabled:
  - searchpool
web:
  search_backend: searchpool
  extract_backend: searchpool
  keyless_rescue: false
