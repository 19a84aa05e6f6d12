"""The resident ClientApp. It is the only code that runs in a cycle: the node never fetches an app bundle."""

from collections.abc import Callable

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node

from kp_node.boundary.gate import Gate
from kp_node.boundary.pacing import wait_until
from kp_node.boundary.participant import Admit, Participant
from kp_proto import cycle


def client_app(participant: Participant, gate: Gate) -> ClientApp:
    """An app whose every reply has been admitted by the gate, as the bytes of its `push_request`."""
    app = ClientApp()

    def reply_to(instruction: Message, answer: Callable[[bytes, Admit], float]) -> Message:
        drafts: list[Message] = []

        def envelope(payload: bytes) -> bytes:
            draft = Message(
                RecordDict({cycle.RECORD: ConfigRecord({cycle.FIELD: payload})}), reply_to=instruction
            )
            draft.metadata.__dict__["_message_id"] = draft.object_id  # as Flower's own SuperNode does
            drafts.append(draft)
            return push_request(draft).SerializeToString(deterministic=True)

        wait_until(answer(payload_of(instruction), lambda reply: gate.admit(reply, envelope)))
        return drafts[-1]

    @app.query()
    def offer(instruction: Message, _: Context) -> Message:
        return reply_to(instruction, participant.answer_offer)

    @app.train()
    def round_(instruction: Message, _: Context) -> Message:
        return reply_to(instruction, participant.answer_round)

    return app


def push_request(reply: Message) -> PushMessagesRequest:
    """Content rides in the envelope, not in Flower's object store, so that a reply is one request."""
    return PushMessagesRequest(
        node=Node(node_id=reply.metadata.src_node_id),
        messages_list=[message_to_proto(reply)],
        message_object_trees=[ObjectTree(object_id=reply.metadata.message_id)],
    )


def payload_of(message: Message) -> bytes:
    """Our part of a Flower message. Anything else in it is ignored."""
    record = message.content.config_records.get(cycle.RECORD) if message.has_content() else None
    payload = record.get(cycle.FIELD) if record else None
    return payload if isinstance(payload, bytes) else b""


def pushed_payload(body: bytes) -> bytes:
    """Our part of the bytes that the ledger kept."""
    return payload_of(message_from_proto(PushMessagesRequest.FromString(body).messages_list[0]))
