"""On the `PYTHONPATH` of every process that a test starts, so that it asks no name server."""

import socket


def is_loopback(host):
    name = host.decode() if isinstance(host, bytes) else host
    return name in (None, "localhost", "::1") or name.startswith("127.")


def loopback_only(getaddrinfo):
    def guarded(host, *args, **kwargs):
        if not is_loopback(host):
            raise socket.gaierror(socket.EAI_NONAME, "not found")
        return getaddrinfo(host, *args, **kwargs)

    return guarded


if __name__ == "sitecustomize":
    socket.getaddrinfo = loopback_only(socket.getaddrinfo)
