"""Opening a server's port."""

import socket
from ipaddress import ip_address

from acclimate.core.errors import AcclimateError


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Open a listening socket, and return it with its URL."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise AcclimateError(
            "cannot_listen", f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
    # asyncio sets this only on sockets that name their protocol. Without it, each small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
