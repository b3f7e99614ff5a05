# An edit replaces a row's whole config, so it must name a provider for web_fetch too. Ours passes
# each call on to the provider that the other patches choose.
- id: web
  config:
    searchProvider: search-pool
    fetchProvider: search-pool
- insert:
    - id: searchpool-bundle
      name: dsh-searchpool
