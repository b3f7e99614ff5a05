"""The HTTP gateway.

Every request passes `guard.Guard` and then reaches a route listed in `app`. A client's route
belongs to one of the `dialects`, around which `endpoint` authenticates and replies. Any step raises
a `SearchError` to refuse, and the dialect puts that into the form that its clients read.
"""
