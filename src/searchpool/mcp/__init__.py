"""The `web_search` and `web_fetch` tools, served over stdio and streamable HTTP.

Only `server` imports the MCP SDK, which is slow to load.
"""
