"""The HTTP gateway.

Every request passes the guard in `app` and then reaches a route. A client's route belongs to one of
the `formats`, which translates to and from the engine. Any step refuses a request by raising a
`SearchError`, and the format puts that error into the form that its clients read.
"""
