"""DDS topics as raw CDR bytes, on CycloneDDS. docs/ros2.md says who can hear them."""

import ctypes
import threading
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from duomind_core.errors import BackendError, InputError, require
from duomind_core.transport.cdr import FIELDS
from duomind_core.transport.loopback import confine_new_sockets, open_sockets
from duomind_core.transport.network import LOOPBACK, Network

with require("dds", "DDS"):
    from cyclonedds import core, domain, idl, pub, qos, sub, topic

_LOG_WARNINGS = 4  # DDS_LC_WARNING
_BATCH = 64  # samples taken in one call
_ANY_SAMPLE = core.SampleState.Any | core.ViewState.Any | core.InstanceState.Any


def ros_topic(name: str) -> str:
    """The DDS name of a ROS 2 topic such as `/tf`."""
    return f"rt/{name.removeprefix('/')}"


def ros_type(name: str) -> str:
    """The DDS name of a ROS 2 type such as `tf2_msgs/msg/TFMessage`."""
    package, kind, message = name.split("/")
    return f"{package}::{kind}::dds_::{message}_"


# Its vendor id. From version 3 it announces types in a form that this library takes for invalid, and never matches.
FAST_DDS = "1.15"


def _configuration(network: Network, *, deaf: bool = False) -> str:
    """Given to the library directly, which then does not read CYCLONEDDS_URI."""
    routes = network.routes()
    # The library greets each peer from each interface, and logs every failure: loopback cannot be one among others.
    addresses = sorted(set(routes.values()) - {LOOPBACK}) or [LOOPBACK]
    interfaces = "".join(f'<NetworkInterface address="{address}"/>' for address in addresses)
    # Without multicast, a process is found by trying each port that it might have taken. Never giving up on a port
    # finds the programs that start later and do not look for us.
    peers = "".join(f'<Peer Address="{address}" PruneDelay="inf"/>' for address in routes)
    last_index = min(119, (65535 - 7411 - 250 * network.domain) // 2)
    # Images need the large buffer. Linux grants as much of it as net.core.rmem_max allows.
    return f"""<CycloneDDS><Domain Id="any">
        <General><Interfaces>{interfaces}</Interfaces><AllowMulticast>false</AllowMulticast></General>
        <Discovery>
            <ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>{last_index}</MaxAutoParticipantIndex>
            <SPDPInterval>1s</SPDPInterval><Peers>{peers}</Peers>
        </Discovery>
        <Compatibility><IgnoreTypeInformation>{FAST_DDS}</IgnoreTypeInformation></Compatibility>
        <Internal>
            {"<ControlTopic><Deaf>true</Deaf></ControlTopic>" if deaf else ""}
            <SocketReceiveBufferSize max="16MB"/>
            <Watermarks><WhcHigh>1GB</WhcHigh><WhcAdaptive>false</WhcAdaptive></Watermarks>
        </Internal>
    </Domain></CycloneDDS>"""


@cache
def _layout(type_name: str) -> Any:
    """The library announces a type's layout to peers, and drops messages that do not fit it.

    A type whose fields we do not know is announced as one byte, which any message fits.
    """
    known = {ros_type(name.replace("/", "/msg/")): fields for name, fields in FIELDS.items()}
    members = {}
    for kind, member in map(str.split, known.get(type_name, ["uint8 first"])):
        item, _, length = kind.removesuffix("]").partition("[")
        if "/" in item:
            layout = _layout(ros_type(item.replace("/", "/msg/")))
        else:
            layout = {"string": str, "bool": bool}.get(item) or getattr(idl.types, item)
        if item != kind:
            layout = idl.types.array[layout, int(length)] if length else idl.types.sequence[layout]
        members[member] = layout
    made = idl.make_idl_struct(type_name.rpartition(":")[2], type_name, members)
    # Samples hold their bytes as they are, in place of those members.
    made.__init__ = lambda sample, cdr: setattr(sample, "cdr", cdr)
    made.serialize = lambda sample, **_: sample.cdr
    made.deserialize = made.deserialize_key = made
    return made


def _qos(reliable: bool, latched: bool, depth: int) -> Any:
    if depth < 1 or (latched and not reliable):
        raise InputError("a topic needs a depth of 1 or more, and must be reliable if it is latched")
    policy = qos.Policy
    history = policy.History.KeepLast(depth)
    return qos.Qos(
        policy.Reliability.Reliable(0) if reliable else policy.Reliability.BestEffort,
        policy.Durability.TransientLocal if latched else policy.Durability.Volatile,
        policy.DurabilityService(0, history, -1, -1, -1),  # what a latched writer keeps for those who come later
        policy.DataRepresentation(use_cdrv0_representation=True),
        history,
    )


class Writer:
    def __init__(self, entity: Any) -> None:
        self._entity = entity

    def write(self, cdr: bytes) -> None:
        """Sends one message, and never waits. It starts with CDR's four-byte header, and is padded to four bytes."""
        try:
            self._entity.write(self._entity.data_type(cdr))
        except core.DDSException as error:
            raise BackendError(f"cannot send on DDS: {error}") from None

    @property
    def matches(self) -> int:
        """How many readers have been found, ours included."""
        return int(self._entity.get_publication_matched_status().current_count)

    @property
    def vendors(self) -> list[str]:
        """The vendor id of each reader that has been found. It is how the reader's GUID starts."""
        readers = map(self._entity.get_matched_subscription_data, self._entity.get_matched_subscriptions())
        return [".".join(map(str, reader.key.bytes[:2])) for reader in readers if reader]

    def flush(self, timeout: float) -> bool:
        """Waits up to `timeout` seconds. True once every reliable reader has all that was written."""
        # The public wait_for_acks raises AttributeError on a timeout.
        return not self._entity._wait_for_acks(self._entity._ref, int(timeout * 1e9))


class Reader:
    def __init__(self, entity: Any) -> None:
        self._entity = entity
        self._has_data = core.ReadCondition(entity, _ANY_SAMPLE)

    def take(self) -> list[bytes]:
        """What has arrived since the last call, oldest first, as far back as the depth. It never waits."""
        samples: list[Any] = []
        try:
            while len(batch := self._entity.take(_BATCH)) == _BATCH:
                samples += batch
        except core.DDSException as error:
            raise BackendError(f"cannot receive on DDS: {error}") from None
        return [sample.cdr for sample in samples + batch if sample.sample_info.valid_data]

    @property
    def matches(self) -> int:
        """How many writers have been found, ours included."""
        return int(self._entity.get_subscription_matched_status().current_count)


@dataclass
class _Joined:
    """This process's place in one domain."""

    network: Network
    domain: Any
    participant: Any
    users: int = 0
    topics: dict[tuple[str, str], Any] = field(default_factory=dict)


_joined: dict[int, _Joined] = {}
_lock = threading.RLock()


def _local_domain(network: Network) -> Any:
    """The library always binds its sockets to every address. So it starts deaf, and hears once they are confined."""
    library, earlier = domain.Domain._dll_handle, open_sockets()
    logged = library.dds_get_log_mask()
    library.dds_set_log_mask(logged & ~_LOG_WARNINGS)  # It would print that starting deaf is deprecated.
    try:
        configured = domain.Domain(network.domain, _configuration(network, deaf=True))
    finally:
        library.dds_set_log_mask(logged)
    try:
        confine_new_sockets(earlier, network.ports)
    except OSError as error:
        configured.__del__()
        raise BackendError(f"cannot close {network} to other hosts, which needs Linux 5.7 or later: {error}") from None
    deaf, mute, for_ever = ctypes.c_bool(False), ctypes.c_bool(False), ctypes.c_int64(2**63 - 1)
    if code := library.dds_domain_set_deafmute(configured._ref, deaf, mute, for_ever):
        configured.__del__()
        raise core.DDSException(code)
    return configured


def _join(network: Network) -> _Joined:
    if (joined := _joined.get(network.domain)) is None:
        try:
            local = network.is_local
            configured = _local_domain(network) if local else domain.Domain(network.domain, _configuration(network))
            joined = _Joined(network, configured, domain.DomainParticipant(network.domain))
        except core.DDSException as error:
            cause = "other code in this process has joined it, or its ports are all taken"
            raise BackendError(f"cannot join {network}: {cause} ({error})") from None
    elif joined.network != network:
        raise InputError(f"this process has joined {joined.network}, so it cannot also join {network}")
    joined.users += 1
    return _joined.setdefault(network.domain, joined)


class Participant:
    """Makes writers and readers, which live until `close()`. All in one process and domain share their sockets."""

    def __init__(self, network: Network | None = None) -> None:
        self.network = network or Network()
        with _lock:
            self._joined = _join(self.network)
        self._entities: list[Any] = []
        self._waitsets: dict[tuple[Reader, ...], Any] = {}
        self._closed = False

    def writer(
        self, name: str, type_name: str, *, reliable: bool = True, latched: bool = False, depth: int = 10
    ) -> Writer:
        """`latched` is DDS's transient local: the last `depth` messages also reach readers that come later."""
        return Writer(self._endpoint(pub.DataWriter, name, type_name, _qos(reliable, latched, depth)))

    def reader(
        self, name: str, type_name: str, *, reliable: bool = True, latched: bool = False, depth: int = 10
    ) -> Reader:
        """A reliable or latched reader hears only writers that are so too. `depth` counts all writers together."""
        return Reader(self._endpoint(sub.DataReader, name, type_name, _qos(reliable, latched, depth)))

    def ros_writer(self, name: str, message_type: str, **options: Any) -> Writer:
        """As `writer`, under ROS 2's names, such as `/tf` and `tf2_msgs/msg/TFMessage`."""
        return self.writer(ros_topic(name), ros_type(message_type), **options)

    def ros_reader(self, name: str, message_type: str, **options: Any) -> Reader:
        return self.reader(ros_topic(name), ros_type(message_type), **options)

    def wait(self, *readers: Reader, timeout: float) -> bool:
        """Sleeps until one of the readers has something to take, or for `timeout` seconds, and then gives False."""
        if (waitset := self._waitsets.get(readers)) is None:
            waitset = self._waitsets[readers] = core.WaitSet(self._joined.participant)
            for reader in readers:
                waitset.attach(reader._has_data)
        return bool(waitset.wait(max(0, int(timeout * 1e9))))

    def close(self) -> None:
        with _lock:
            if self._closed:
                return
            self._closed = True
            self._joined.users -= 1
            entities = [*self._waitsets.values(), *self._entities]
            if not self._joined.users:
                entities += [*self._joined.topics.values(), self._joined.participant, self._joined.domain]
                del _joined[self.network.domain]
            for entity in entities:
                entity.__del__()  # the library's only way to end an entity

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _endpoint(self, kind: Any, name: str, type_name: str, policies: Any) -> Any:
        joined = self._joined
        with _lock:
            if self._closed:
                raise InputError("this participant is closed")
            try:
                if (name, type_name) not in joined.topics:
                    joined.topics[name, type_name] = topic.Topic(joined.participant, name, _layout(type_name))
                self._entities.append(kind(joined.participant, joined.topics[name, type_name], policies))
            except core.DDSException as error:
                raise InputError(f"cannot open the DDS topic {name!r} of type {type_name!r}: {error}") from None
            return self._entities[-1]
