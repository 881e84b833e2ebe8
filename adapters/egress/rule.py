"""Decides which addresses a sandbox may reach. The name is checked first, so a refused name is never resolved."""

from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

WEB_PORTS = (80, 443)
_NAT64 = ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Rule:
    named: Collection[str] = ()  # `host`, `host:port` or `*.domain`; without a port, the two web ports
    public: bool = False
    own_addresses: Collection[str] = ()  # this machine's, which are never public to its own sandbox
    forbidden: Collection[tuple[str, int]] = ()  # Temporal, the store and the company's proxy

    def names(self, host: str, port: int) -> bool:
        return any(_matches(entry, host.lower().removesuffix("."), port) for entry in self.named)

    def allows_any_address(self, host: str, port: int) -> bool:
        """Whether the answer is yes wherever the name resolves, so that a company's proxy may resolve it."""
        is_guarded_port = any(port == its_port for _, its_port in self.forbidden)
        return self.names(host, port) and not is_guarded_port and ":" not in host

    def may_look_up(self, host: str, port: int) -> bool:
        return self.public or self.names(host, port)

    def allows(self, host: str, port: int, addresses: Collection[str]) -> bool:
        """`addresses` is all that the name resolves to. One bad address refuses them all."""
        resolved = [_parse(address) for address in addresses]
        if not resolved or any(self._is_forbidden(address, port) for address in resolved):
            return False
        return self.names(host, port) or (self.public and all(map(self._is_public, resolved)))

    def _is_public(self, address: Address) -> bool:
        return address.is_global and not address.is_multicast and not self._is_here(address)

    def _is_here(self, address: Address) -> bool:
        return address.is_loopback or address.is_unspecified or address in map(_parse, self.own_addresses)

    def _is_forbidden(self, address: Address, port: int) -> bool:
        servers = [_parse(server) for server, its_port in self.forbidden if its_port == port]
        return address in servers or (self._is_here(address) and any(map(self._is_here, servers)))


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def authority_of(url: str) -> str:
    parts = urlsplit(url)
    return authority(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))


def _matches(entry: str, host: str, port: int) -> bool:
    named = urlsplit(f"//{entry}")
    name = named.hostname or ""
    same_host = host.endswith(name[1:]) if name.startswith("*.") else host == name
    return same_host and port in ((named.port,) if named.port else WEB_PORTS)


def _parse(text: str) -> Address:
    """An IPv4 address inside an IPv6 one is judged as itself."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        return address.ipv4_mapped or address.sixtofour or translated or address
    return address
