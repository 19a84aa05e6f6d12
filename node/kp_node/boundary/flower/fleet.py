"""The node's connection to Flower's Fleet API: five calls, each through the gate."""

import logging
import shutil
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx
from flwr.app import Context, RecordDict
from flwr.common.serde import message_from_proto
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import Message
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufRequestContext
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from kp_node.boundary.anchor import StoppedError
from kp_node.boundary.conditions import verify_open
from kp_node.boundary.flower.app import client_app, push_request
from kp_node.boundary.gate import Gate
from kp_node.boundary.participant import Participant
from kp_node.boundary.preparation import Preparations
from kp_node.boundary.proxy import proxy_for
from kp_node.home import Home
from kp_node.store.membership import Membership
from kp_proto import cycle, limits
from kp_proto.errors import AuthenticationError, KPError, ProtocolError, UnreachableError

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 10
_TIMEOUT_SECONDS = 60  # the coordinator holds a poll open until it has mail
_PUSH_ATTEMPTS = 3


class Fleet:
    """The daemon as a SuperNode."""

    def __init__(self, home: Home, membership: Membership, preparations: Preparations) -> None:
        gate = Gate(home, membership.fleet_address)
        self._home, self._address = home, membership.fleet_address
        self._public_key = public_key_to_bytes(home.keys.flower.public_key())
        self._participant = Participant(home, preparations)
        self._app = client_app(self._participant, gate)
        self._client = _Client(home, membership, gate)
        self._node: Node | None = None

    def serve(self, stop: threading.Event, on_progress: Callable[[], None]) -> None:
        """Answer the coordinator until `stop` is set or the connection fails."""
        self._verify_open()
        with self._explained():
            request = ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=_HEARTBEAT_SECONDS)
            self._node = node = Node(node_id=self._client.ActivateNode(request).node_id)
            log.info("connected to %s", self._address)
            with self._heartbeats(node):
                while not stop.is_set():
                    for instruction in self._client.PullMessages(
                        PullMessagesRequest(node=node)
                    ).messages_list:
                        self._answer(instruction)
                    self._participant.forget_abandoned_cycle()
                    on_progress()

    def leave(self) -> None:
        """Tell the coordinator not to wait for this node."""
        if self._node is not None:
            with suppress(httpx.HTTPError, KPError, RuntimeError):  # the last: already closed
                self._client.DeactivateNode(DeactivateNodeRequest(node_id=self._node.node_id))

    def close(self) -> None:
        self._client.close()

    def _answer(self, instruction: Message) -> None:
        metadata = instruction.metadata
        if metadata.message_type not in (cycle.OFFER, cycle.ROUND):
            log.warning("ignored a message that is neither an offer nor a round")
            return
        # A reply repeats these, and the ledger keeps the reply.
        if len(metadata.group_id) + len(metadata.message_id) > limits.MAX_NAME_LENGTH:
            raise ProtocolError("the coordinator's message has an overlong id")
        self._verify_open()
        context = Context(metadata.run_id, metadata.dst_node_id, {}, RecordDict(), {})
        self._push(push_request(self._app(message_from_proto(instruction), context)))

    def _verify_open(self) -> None:
        """Each answer is kept on disk, and a coordinator can ask without end."""
        verify_open(self._home)
        if shutil.disk_usage(self._home.path).free < limits.MIN_FREE_BYTES:
            raise StoppedError("the disk is nearly full, so the node takes part in no cycle")

    def _push(self, request: PushMessagesRequest) -> None:
        """A retry resends the same bytes, which reveal nothing more and so cost nothing more."""
        for _ in range(_PUSH_ATTEMPTS - 1):
            with suppress(httpx.TransportError):
                self._client.PushMessages(request)
                return
        self._client.PushMessages(request)

    @contextmanager
    def _heartbeats(self, node: Node) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            request = SendNodeHeartbeatRequest(node=node, heartbeat_interval=_HEARTBEAT_SECONDS)
            while not done.wait(0.8 * _HEARTBEAT_SECONDS):
                with suppress(Exception):  # a lasting failure shows in the next poll
                    self._client.SendNodeHeartbeat(request)

        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except StoppedError:
            self.leave()
            raise
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if status in (401, 403):
                raise AuthenticationError(
                    f"{self._address} refused this node: is it revoked? See `kp-node doctor`"
                ) from None
            raise ProtocolError(f"{self._address} answered with HTTP status {status}") from None
        except httpx.HTTPError as error:
            raise UnreachableError(f"cannot reach {self._address}: {error}") from None


class _Client(FleetHttpClient):
    """Flower's client, with the gate as the last step before the socket."""

    def __init__(self, home: Home, membership: Membership, gate: Gate) -> None:
        tls = ssl.create_default_context(cadata=membership.authority.decode())  # the coordinator's CA alone
        authentication = NodeAuthHttpInterceptor(home.keys.flower, home.keys.flower.public_key())
        super().__init__(
            f"https://{membership.fleet_address}",
            interceptors=[authentication, _GateInterceptor(gate)],
            verify=tls,
        )
        self._client.close()
        self._client = httpx.Client(
            verify=tls,
            timeout=_TIMEOUT_SECONDS,
            follow_redirects=False,  # Flower's own would follow a redirect, below the gate
            proxy=proxy_for(home, membership.host),
            trust_env=False,
            headers={"accept-encoding": "identity"},
            event_hooks={"response": [_refuse_unbounded]},
        )


class _GateInterceptor:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        self._gate.release(context.message, context.request.content)
        return call_next(context)


def _refuse_unbounded(response: httpx.Response) -> None:
    """Runs before a response's body is read."""
    length = int(response.headers.get("content-length", -1))
    encoded = "content-encoding" in response.headers or "transfer-encoding" in response.headers
    if encoded or not 0 <= length <= limits.MAX_MESSAGE_BYTES:
        raise ProtocolError("the coordinator's answer is too large, compressed or of unknown length")
