"""Who can hear us, on DDS or as a served cell: this machine alone, unless other hosts are named."""

import os
import re
import socket
from dataclasses import dataclass, field

from duomind_core.errors import InputError

MAX_DOMAIN = 232  # the ports of a higher one would pass 65535
MAX_PEERS = 64
LOOPBACK = "127.0.0.1"

# By default CycloneDDS takes random ports, and can be found only by multicast. Version 11 also needs the peer.
FINDABLE_CYCLONEDDS = (
    "<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>119</MaxAutoParticipantIndex>"
    '<Peers><Peer Address="127.0.0.1"/></Peers></Discovery>'
)
# What to try when `ros2 topic echo` shows a topic that we do not find.
UNSEEN_NODES = (
    f"Start a ROS node that uses CycloneDDS with CYCLONEDDS_URI='{FINDABLE_CYCLONEDDS}'."
    " rmw_zenoh is not DDS and cannot be heard: use RMW_IMPLEMENTATION=rmw_fastrtps_cpp"
)

_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


def _domain_from_environment() -> int:
    text = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > MAX_DOMAIN:
        raise InputError(f"ROS_DOMAIN_ID must be a whole number from 0 to {MAX_DOMAIN}, got {text!r}")
    return int(text)


@dataclass(frozen=True, slots=True)
class Network:
    """The hosts that ROS 2 topics and a served cell's requests may reach: this machine, and any named peers.

    Args:
        domain: The DDS domain, from 0 to 232, which also selects the ports. By default ROS_DOMAIN_ID, or 0.
        peers: The names or IPv4 addresses of up to 64 other hosts.

    Raises:
        InputError: The domain or a peer is not valid.
    """

    domain: int = field(default_factory=_domain_from_environment)
    peers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if type(self.domain) is not int or not 0 <= self.domain <= MAX_DOMAIN:
            raise InputError(f"a DDS domain must be a whole number from 0 to {MAX_DOMAIN}, got {self.domain!r}")
        if not isinstance(self.peers, list | tuple) or len(self.peers) > MAX_PEERS:
            raise InputError(f"peers must be a list of at most {MAX_PEERS} hosts")
        for peer in self.peers:
            if not isinstance(peer, str) or not _HOST.fullmatch(peer):
                raise InputError(f"a peer must be a host's name or IPv4 address, without a port, got {peer!r}")
        object.__setattr__(self, "peers", tuple(sorted(set(self.peers))))

    def __str__(self) -> str:
        return f"DDS domain {self.domain} on {', '.join(['this machine', *self.peers])}"

    @property
    def ports(self) -> range:
        """The domain's ports: UDP for DDS, and TCP for served cells."""
        first = 7400 + 250 * self.domain
        return range(first, min(first + 250, 65536))

    @property
    def is_local(self) -> bool:
        """Whether every peer is this machine's loopback. Raises InputError for one that cannot be reached."""
        return set(self.routes()) == {LOOPBACK}

    def arguments(self) -> list[str]:
        """The options that put another `duomind` command on this network."""
        return [f"--domain={self.domain}", *(f"--peer={peer}" for peer in self.peers)]

    def routes(self) -> dict[str, str]:
        """The address of this machine and of each peer, with that of our interface that leads there."""
        return dict([(LOOPBACK, LOOPBACK), *map(_route, self.peers)])


def _route(peer: str) -> tuple[str, str]:
    try:
        address = socket.gethostbyname(peer)
        if address.startswith("127."):
            return LOOPBACK, LOOPBACK
        if not 0 < int(address.partition(".")[0]) < 224:
            raise InputError(f"the peer {peer!r} is not the address of one host")
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((address, 7400))  # looks the route up, and sends nothing
            return address, probe.getsockname()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot reach the peer {peer!r}: {error}") from None
