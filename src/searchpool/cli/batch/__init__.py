"""`searchpool batch`.

`source` decodes the input, `tables` detects its columns, and `lines` turns it into requests.
`journal` keeps the results and works out what is left to do. `run` is the command itself, and
`plan` is its dry run.
"""
