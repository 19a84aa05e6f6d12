"""The HTTP CONNECT proxy, if any, for every outbound connection. TLS runs through it end to end."""

from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

from kp_node.home import Home


def proxy_for(home: Home, host: str) -> str | None:
    """`federation.proxy`, or else HTTPS_PROXY unless NO_PROXY or a loopback address rules it out."""
    if (configured := home.config.federation.proxy) is not None:
        return configured or None
    if is_loopback(host) or proxy_bypass(host) or not (found := getproxies().get("https")):
        return None
    return found if "://" in found else f"http://{found}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
