"""A member that speaks the real protocol through Flower's client, and misbehaves on cue."""

import os
import ssl
import threading
from contextlib import suppress

import grpc
import httpx
import numpy as np
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from kp_proto import cycle
from kp_proto.advisor import Shape
from kp_proto.enrolment import decode_token, enrol_request
from kp_proto.masking import SIGMA, Masker
from kp_proto.wire import membership_pb2 as wire
from kp_proto.wire import pool_pb2
from kp_proto.wire.cycle_pb2 import Plan, Reply, Round

RESPONSES = {"Enrol": wire.EnrolResponse, "Sync": wire.SyncResponse, "FetchModel": wire.Model}


def gradient(seed, number, size):
    """What a member sums in a round, with counts large enough to pass for signal."""
    values = np.random.default_rng([seed, number]).integers(-SIGMA, SIGMA, size)
    values[-2:] = 100 * SIGMA
    return values


class Scripted:
    """`script(member, number, reply)` may return another Reply, or None for silence. An offer is number 0."""

    def __init__(self, token, seed=0):
        self.invitation = decode_token(token)
        self.name, self.seed = self.invitation.name, seed
        self.key = Ed25519PrivateKey.generate()
        self.tls_key, self.flower_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.flower_pem = self.flower_key.public_key().public_bytes(
            Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
        )
        self.authority = ssl.DER_cert_to_PEM_cert(self.invitation.authority).encode()
        self.address = f"{self.invitation.host}:{self.invitation.fleet_port}"
        signer = NodeAuthHttpInterceptor(self.flower_key, self.flower_key.public_key())
        self.fleet = FleetHttpClient.from_server_address(self.address, False, self.authority, [signer])
        self.script = lambda member, number, reply: reply
        self.rounds = []
        self.stopped = threading.Event()

    def channel(self, key=None, certificate=None):
        credentials = grpc.ssl_channel_credentials(
            self.authority,
            key and key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
            certificate and ssl.DER_cert_to_PEM_cert(certificate).encode(),
        )
        target = f"{self.invitation.host}:{self.invitation.rpc_port}"
        return grpc.secure_channel(target, credentials, [("grpc.enable_http_proxy", 0)])

    def invited_channel(self):
        key = ec.derive_private_key(int.from_bytes(self.invitation.private_key), ec.SECP256R1())
        return self.channel(key, self.invitation.certificate)

    def enrol_request(self):
        builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
        signing_request = builder.sign(self.tls_key, hashes.SHA256()).public_bytes(Encoding.DER)
        return enrol_request(self.key, self.invitation.certificate, signing_request, self.flower_pem)

    def enrol(self):
        with self.invited_channel() as channel:
            self.certificate = call(channel, "Enrol", self.enrol_request()).result().certificate
        self.rpc = self.channel(self.tls_key, self.certificate)
        return self

    def sync(self, revision=0):
        return call(self.rpc, "Sync", wire.SyncRequest(revision=revision))

    def fetch(self, name):
        return call(self.rpc, "FetchModel", wire.FetchModelRequest(name=name)).result()

    def pool(self, method, request):
        response = pool_pb2.MirrorPage if method == "Mirror" else pool_pb2.Accepted
        stub = self.rpc.unary_unary(f"/kp.v1.Pool/{method}", None, response.FromString)
        return stub(request.SerializeToString(), timeout=40)

    def release(self, skill, *patterns, **fields):
        fields = {"id": os.urandom(16), "domain": "general", "reward_eligible": True} | fields
        self.pool("Release", pool_pb2.PatternRelease(skill=skill, patterns=patterns, **fields))

    def contribute(self, content, **fields):
        fields = {"id": os.urandom(16), "kind": pool_pb2.KIND_UNIT, "reward_eligible": True} | fields
        self.pool("Contribute", pool_pb2.Contribution(content=content, **fields))

    def withdraw(self, entry_id):
        self.pool("Withdraw", pool_pb2.Withdrawal(entry_id=entry_id))

    def vote(self, entry_id, valid):
        self.pool("Vote", pool_pb2.Ballot(entry_id=entry_id, valid=valid))

    def page(self, epoch=b"", cursor=0):
        return self.pool("Mirror", pool_pb2.MirrorRequest(epoch=epoch, cursor=cursor))

    def mirror(self):
        """The content of every entry, tombstones included."""
        pages = [self.page()]
        while pages[-1].more:
            pages.append(self.page(pages[-1].epoch, pages[-1].cursor))
        return {entry.id: entry.content for page in pages for entry in page.entries}

    def score(self):
        return self.page().standing.score

    def activate(self):
        request = fleet_pb2.ActivateNodeRequest(public_key=self.flower_pem, heartbeat_interval=10)
        self.node = Node(node_id=self.fleet.ActivateNode(request).node_id)
        return self

    def deactivate(self):
        self.fleet.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=self.node.node_id))

    def heartbeat(self):
        return self.fleet.SendNodeHeartbeat(SendNodeHeartbeatRequest(node=self.node, heartbeat_interval=10))

    def pull(self):
        response = self.fleet.PullMessages(fleet_pb2.PullMessagesRequest(node=self.node))
        return [message_from_proto(message) for message in response.messages_list]

    def push_request(self, message, reply):
        content = RecordDict({cycle.RECORD: ConfigRecord({cycle.FIELD: reply.SerializeToString()})})
        answer = Message(content, reply_to=message)
        proto = message_to_proto(answer)
        proto.metadata.message_id = answer.object_id
        tree = ObjectTree(object_id=proto.metadata.message_id)
        return fleet_pb2.PushMessagesRequest(
            node=self.node, messages_list=[proto], message_object_trees=[tree]
        )

    def answer(self, message):
        body = message.content[cycle.RECORD][cycle.FIELD]
        if message.metadata.message_type == cycle.OFFER:
            self.plan, self.secret = Plan.FromString(body), X25519PrivateKey.generate()
            self.signed = cycle.sign_key(self.key, cycle.hash_plan(self.plan), self.secret)
            return self.script(self, 0, Reply(key=self.signed))
        round_ = Round.FromString(body)
        self.rounds.append(round_)
        size = Shape(tuple(self.plan.tools), self.plan.encoder).update_size
        round_hash = cycle.hash_round(round_)
        values = gradient(self.seed, round_.number, size)
        masked = Masker(self.secret, self.signed).mask(values, round_.cohort, round_hash)
        return self.script(self, round_.number, Reply(update=cycle.sign_update(self.key, round_hash, masked)))

    def serve(self, pushes=1):
        """Answer in the background, connecting again after any error, until `stopped`."""

        def work():
            while not self.stopped.is_set():
                with suppress(httpx.HTTPError):
                    self.activate()
                    while not self.stopped.is_set():
                        for message in self.pull():
                            if (reply := self.answer(message)) is not None:
                                request = self.push_request(message, reply)
                                for _ in range(pushes):
                                    self.fleet.PushMessages(request)
                self.stopped.wait(0.1)

        def beat():
            while not self.stopped.wait(8):
                with suppress(httpx.HTTPError, AttributeError):
                    self.heartbeat()

        for task in (work, beat):
            threading.Thread(target=task, daemon=True).start()
        return self

    def stop(self):
        self.stopped.set()
        with suppress(httpx.HTTPError, AttributeError):
            self.deactivate()


def call(channel, method, request):
    body = request if isinstance(request, bytes) else request.SerializeToString()
    stub = channel.unary_unary(f"/kp.v1.Membership/{method}", None, RESPONSES[method].FromString)
    return stub.future(body, timeout=40)
