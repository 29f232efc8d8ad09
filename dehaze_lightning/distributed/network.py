"""Choosing the network interface on which a run's workers reach each other. No packet is sent to find it."""

import os
import socket
import sys
from pathlib import Path

HOSTS, ROUTES = Path("/etc/hosts"), Path("/proc/net/route")
_WITHIN_THE_MACHINE = ("lo", "docker", "br-", "veth", "virbr", "cni", "podman")


def interface_variables(nodes: int) -> dict[str, str]:
    """The variables that point Gloo and NCCL at an interface. One that the user has set stands."""
    if nodes == 1 and sys.platform != "win32":  # A run on one machine then opens no port to the network.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        chosen = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    else:  # NCCL finds a routable interface by itself.
        routed = None if _hostname_is_routable() else _routed_interface()
        chosen = {"GLOO_SOCKET_IFNAME": routed} if routed else {}
    return {name: os.environ.get(name) or value for name, value in chosen.items()}


def _hostname_is_routable() -> bool:
    """Gloo gives out the address of the hostname, which on Debian and Ubuntu is 127.0.1.1 and reaches no other node."""
    hostname = socket.gethostname().lower()
    addresses = [fields[0] for fields in _table(HOSTS) if hostname in map(str.lower, fields[1:])]
    return bool(addresses) and not any(address.startswith("127.") or address == "::1" for address in addresses)


def _routed_interface() -> str | None:
    """The interface of the default route. A node that has none uses the network that it is attached to."""
    routes = [
        (int(mask, 16) != 0, int(metric), name)
        for name, _, _, _, _, _, metric, mask, *_ in _table(ROUTES)[1:]
        if name != "*" and not name.startswith(_WITHIN_THE_MACHINE)
    ]
    return min(routes)[-1] if routes else None


def _table(path: Path) -> list[list[str]]:
    try:
        return [line.partition("#")[0].split() for line in path.read_text("utf-8", "replace").splitlines()]
    except OSError:  # Only Linux has both files.
        return []
