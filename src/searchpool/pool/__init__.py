"""The pool: everything between a request and the vendors that answer it.

    engine -> cache -> search or fetch -> failover -> balancer -> a provider and the transport

The commands, the servers and the library use it through `engine`.
"""
