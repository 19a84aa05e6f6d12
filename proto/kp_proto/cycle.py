"""What is hashed and signed in a cycle. Flower authenticates only a timestamp, so we sign payloads."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from kp_proto.errors import ProtocolError
from kp_proto.identity import digest, identity_of, sign, verify
from kp_proto.wire.cycle_pb2 import MaskedUpdate, Plan, Round, SignedKey

OFFER, ROUND = "query", "train"
"""The Flower message types of a Plan and a Round."""

RECORD, FIELD = "kp", "body"
"""The ConfigRecord of a Flower message that holds ours, and the key of its bytes."""

CYCLE_ID_BYTES = 16


def hash_plan(plan: Plan) -> bytes:
    fields = (str(plan.protocol), plan.kind, plan.model, plan.encoder, str(plan.rounds), *plan.tools)
    return digest("plan", plan.cycle_id, *(field.encode() for field in fields))


def hash_round(round_: Round) -> bytes:
    cohort = (part for member in round_.cohort for part in (member.identity, member.key))
    return digest("round", round_.plan_hash, round_.number.to_bytes(4, "big"), round_.weights, *cohort)


def sign_key(key: Ed25519PrivateKey, plan_hash: bytes, secret: X25519PrivateKey) -> SignedKey:
    public = secret.public_key().public_bytes_raw()
    return SignedKey(identity=identity_of(key), key=public, signature=sign(key, "key", plan_hash, public))


def verify_key(signed: SignedKey, plan_hash: bytes) -> None:
    verify(signed.identity, signed.signature, "key", plan_hash, signed.key)


def sign_update(key: Ed25519PrivateKey, round_hash: bytes, values: bytes) -> MaskedUpdate:
    signature = sign(key, "update", round_hash, values)
    return MaskedUpdate(round_hash=round_hash, values=values, signature=signature)


def verify_update(update: MaskedUpdate, identity: bytes, round_hash: bytes, size: int) -> None:
    if update.round_hash != round_hash:
        raise ProtocolError("the update answers another round")
    if len(update.values) != 8 * size:
        raise ProtocolError(f"the update has {len(update.values)} bytes, not {8 * size}")
    verify(identity, update.signature, "update", round_hash, update.values)
