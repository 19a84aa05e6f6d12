"""The node's Flower client, against a TLS server that answers as a test tells it to."""

import gzip
import hashlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives.serialization import Encoding
from flwr.proto.fleet_pb2 import ActivateNodeResponse, PullMessagesResponse

from kp_coordinator.base.authority import Authority
from kp_node.audit import entries
from kp_node.boundary.flower.app import pushed_payload
from kp_node.boundary.flower.fleet import Fleet
from kp_node.boundary.preparation import Preparations
from kp_node.store.membership import Membership
from kp_proto import cycle
from kp_proto.errors import ProtocolError, UnreachableError
from kp_proto.wire.cycle_pb2 import REFUSAL_POLICY, Reply
from tests.node.boundary.scripted import plan_of

HANG_UP = None


def ok(message=None):
    body = message.SerializeToString() if message else b""
    return 200, {"content-length": len(body)}, body


def mail(message_type, **fields):
    response = PullMessagesResponse()
    message = response.messages_list.add()
    message.metadata.MergeFrom(
        type(message.metadata)(
            run_id=9, message_id="m", dst_node_id=5, ttl=1e9, created_at=2e9, message_type=message_type
        )
    )
    record = message.content.items.add(key=cycle.RECORD).config_record
    for key, value in fields.items():
        record.items.add(key=key).value.bytes = value
    return ok(response)


def authority_in(folder):
    folder.mkdir()
    Authority.create(folder)
    return Authority(folder)


@pytest.fixture
def converse(new_member, tmp_path):
    """Runs a node against a list of answers. Returns its home, its requests and the error that ended it."""

    def run(*answers, impostor=False):
        script, requests = [ok(ActivateNodeResponse(node_id=5)), *answers, (410, *ok()[1:])], []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                requests.append(
                    (self.path.split("/")[-1], self.rfile.read(int(self.headers["content-length"])))
                )
                if (answer := script.pop(0)) is not HANG_UP:
                    self.send_response(answer[0])
                    for name, value in answer[1].items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(answer[2])

        authority, home = authority_in(tmp_path / "real"), new_member()
        signer = authority_in(tmp_path / "impostor") if impostor else authority
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(signer.certify_server("127.0.0.1"))
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            pem = authority.certificate.public_bytes(Encoding.PEM)
            joined = Membership("a", "127.0.0.1", 0, server.server_port, pem, b"", b"")
            fleet = Fleet(home, joined, Preparations(home))
            with pytest.raises((ProtocolError, UnreachableError)) as ended:
                fleet.serve(threading.Event(), lambda: None)
            fleet.close()
            server.shutdown()
        return home, requests, str(ended.value)

    return run


def calls(requests):
    return [call for call, _ in requests]


def test_a_redirect_is_not_followed(converse):
    _, requests, error = converse((307, {"location": "/elsewhere", "content-length": 0}, b""))
    assert calls(requests) == ["activate-node", "pull-messages"]
    assert "307" in error


@pytest.mark.slow
@pytest.mark.parametrize("message_type", ["train", "query", "evaluate", "query.install"])
def test_a_code_bundle_is_never_fetched_or_run(converse, tmp_path, message_type):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')".encode()
    _, requests, _ = converse(mail(message_type, fab=code, body=code), ok())
    assert set(calls(requests)) <= {"activate-node", "pull-messages", "push-messages"}
    assert all(Reply.FromString(pushed_payload(body)).refusal for call, body in requests if "push" in call)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"content-length": 2**40}, b""),
        ({}, b""),
        ({"content-encoding": "gzip", "content-length": 20}, gzip.compress(b"", mtime=0)),
    ],
)
def test_an_answer_of_unbounded_size_is_not_read(converse, headers, body):
    assert "too large" in converse((200, headers, body))[2]


@pytest.mark.slow
def test_a_retry_resends_the_bytes_of_one_entry(converse):
    offer = mail("query", body=plan_of(model="another").SerializeToString())
    home, requests, _ = converse(offer, HANG_UP, ok())
    first, second = (body for call, body in requests if call == "push-messages")
    assert first == second
    assert Reply.FromString(pushed_payload(first)).refusal == REFUSAL_POLICY
    assert [entry["sha256"] for entry in entries.read_all(home.db)] == [hashlib.sha256(first).hexdigest()]


def test_a_server_with_another_authoritys_certificate_gets_nothing(converse):
    _, requests, error = converse(impostor=True)
    assert requests == []
    assert "CERTIFICATE_VERIFY_FAILED" in error


def test_a_message_with_an_overlong_id_is_not_answered(converse):
    response = PullMessagesResponse.FromString(mail("query", body=b"")[2])
    response.messages_list[0].metadata.group_id = "x" * 100_000
    home, _, error = converse(ok(response))
    assert "overlong" in error
    assert list(entries.read_all(home.db)) == []
