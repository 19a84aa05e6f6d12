import json
from datetime import UTC, datetime

import pytest
from flwr.app import ConfigRecord, RecordDict
from flwr.common.serde import recorddict_to_proto
from flwr.proto.fleet_pb2 import PushMessagesRequest
from hypothesis import given
from hypothesis import strategies as st

from kp_node.audit import decoding, wording
from kp_node.boundary import anchor
from kp_node.boundary.messages import Enrolment, Withdrawal
from kp_node.sharing import releases
from kp_proto import cycle
from kp_proto.identity import identity_of
from kp_proto.wire import cycle_pb2, pool_pb2
from kp_proto.wire.membership_pb2 import EnrolRequest
from tests.builders import chat_log, install, sop, store
from tests.node.audit.records import POOL_ENTRY, append, approve, contribute, door, vote
from tests.programs import node, node_json

pytestmark = pytest.mark.slow


def pushed(**answer):
    payload = cycle_pb2.Reply(**answer).SerializeToString()
    content = RecordDict({cycle.RECORD: ConfigRecord({cycle.FIELD: payload})})
    request = PushMessagesRequest()
    request.messages_list.add(content=recorddict_to_proto(content)).metadata.message_type = "train"
    return request.SerializeToString()


def test_every_kind_is_decoded(home):
    install(home, level="aggregated", visibility="network")
    store(home, sop(), *(chat_log(f"run-{number}") for number in range(60)), skill="support")
    identity, gate = identity_of(home.keys.identity), door(home).gate
    gate.admit(Enrolment(EnrolRequest(identity=identity)))
    append(home, pushed(key=cycle_pb2.SignedKey(identity=identity)), kind="cycle_key")
    append(home, pushed(update=cycle_pb2.MaskedUpdate(values=(1).to_bytes(48, "little"))), kind="gradient")
    append(home, pushed(refusal=cycle_pb2.REFUSAL_POLICY), kind="refusal", reason="policy")
    releases.release(home, door(home), "support", datetime.now(UTC))
    approve(home, "kp:sop:1")
    contribute(home)
    gate.admit(Withdrawal(pool_pb2.Withdrawal(entry_id=POOL_ENTRY)))
    vote(home, valid=False)
    append(home, b'{"messages": ["Hello"]}', kind="document", provider="openai", model="m", on_premises=False)
    append(home, EnrolRequest(identity=identity).SerializeToString(), kind="rotation", previous_identity="")
    anchor.open_epoch(home, "a restore")

    details = {each.line.kind: each for each in (decoding.detail(home.db, number) for number in range(1, 12))}
    assert details.keys() == wording.KINDS.keys()
    content = {kind: each.content for kind, each in details.items()}
    for kind in ("enrolment", "rotation", "cycle_key"):
        assert content[kind]["fingerprint"] == home.keys.fingerprint
    assert (content["gradient"]["masked_values"], content["gradient"]["first_values"][0]) == (6, f"{1:016}")
    assert content["refusal"] == {"refusal": "REFUSAL_POLICY"}
    assert "lookup → refund" in [pattern["tools"] for pattern in content["patterns"]["patterns"]]
    assert "Refund a damaged order" in content["authored"]["text"]
    assert content["withdrawal"] == {"pool_entry": POOL_ENTRY}
    assert content["vote"] == {"pool_entry": POOL_ENTRY, "valid": False}
    assert content["document"] == {"request": {"messages": ["Hello"]}}
    assert details["document"].line.what == "Document to m (openai, hosted outside)"
    assert details["epoch"].line.what == "Break in the record: a restore"


@given(st.sampled_from([*wording.KINDS, "unheard of"]), st.binary(max_size=40))
def test_any_bytes_decode_or_are_said_not_to(kind, body):
    content = decoding.decode({"kind": kind}, body)
    assert content is None or isinstance(content, dict)


def test_the_command_checks_the_bytes_and_prints_text_as_text(home):
    body = json.dumps({"\x1b[2Jkey": "\x1b[31mred"}).encode()
    append(home, body, kind="document", provider="ollama", model="m", on_premises=True)
    shown = node(home.path, "audit", "show", 1).stdout
    assert "\x1b" not in shown
    assert all(words in shown for words in ("on premises", "they match", "red", "No noise protects it"))
    assert node(home.path, "audit", "show", 1, "--raw").stdout.encode() == body

    home.db.execute("UPDATE ledger_bytes SET body = ?", (b"{}",))
    changed = node_json(home.path, "audit", "show", 1, status=1)
    assert (changed["state"], changed["bytes_match"], changed["content"]) == ("at fault", False, None)
    assert node(home.path, "audit", "show", 1, "--raw", status=1).stdout == ""

    home.db.execute("DELETE FROM ledger_bytes")
    assert "no longer kept" in node(home.path, "audit", "show", 1).stdout
    assert "no entry 2" in node(home.path, "audit", "show", 2, status=1).stderr
