"""Whether a server that cleargate starts is out of other machines' reach."""

from ipaddress import ip_address


def is_loopback_host(host: str) -> bool:
    """Not 0.0.0.0: a request to it stays on this machine, but a server on it hears everyone."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
