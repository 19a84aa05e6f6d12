"""What the exact bytes of a message hold, for a person."""

import numpy as np

from kp_node.audit.entries import Entry
from kp_node.boundary.flower.app import pushed_payload
from kp_proto.identity import fingerprint
from kp_proto.wire.cycle_pb2 import Refusal, Reply
from kp_proto.wire.membership_pb2 import EnrolRequest


def decode(entry: Entry, body: bytes) -> dict[str, object]:
    if entry["kind"] == "enrolment":
        request = EnrolRequest.FromString(body)
        return {
            "fingerprint": fingerprint(request.identity),
            "certificate_request": request.certificate_request.hex(),
            "flower_key": request.flower_key.decode(),
            "signature": request.signature.hex(),
        }
    reply = Reply.FromString(pushed_payload(body))
    if reply.HasField("key"):
        key = reply.key
        return {
            "fingerprint": fingerprint(key.identity),
            "key": key.key.hex(),
            "signature": key.signature.hex(),
        }
    if reply.HasField("update"):
        values = np.frombuffer(reply.update.values, "<u8")
        return {
            "round_hash": reply.update.round_hash.hex(),
            "masked_values": len(values),
            "first_values": [f"{value:016x}" for value in values[:4]],
            "signature": reply.update.signature.hex(),
        }
    return {"refusal": Refusal.Name(reply.refusal)}
