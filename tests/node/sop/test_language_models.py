"""Each provider against its mock, and what the gate lets through."""

import json
import logging
import ssl
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from hypothesis import given
from hypothesis import strategies as st

from kp_node.audit.decoding import detail
from kp_node.base.keys import private_pem
from kp_node.boundary import anchor, language_models, ledger, pause
from kp_node.boundary.conditions import ConsentError
from kp_node.boundary.gate import Gate
from kp_node.boundary.messages import Document
from kp_node.procedures.llm.draft import read_draft
from kp_node.procedures.llm.extractor import parcel_of
from kp_node.procedures.llm.merging import LEFT_OUT, Part, merge
from kp_node.sop import LLMConfig, extract_decision_tree, missing_text, parse_markdown
from kp_node.store import journal
from kp_proto.errors import (
    AuthenticationError,
    ForbiddenError,
    ProtocolError,
    RateLimitError,
    UnreachableError,
    ValidationError,
)
from tests.builders import install
from tests.node.sop.models import DOCUMENT, KEY, PROVIDERS, Raw, faithful, node
from tests.pages import readable

pytestmark = pytest.mark.slow

PARSED = parse_markdown(DOCUMENT.encode())
LONG = parse_markdown(
    "".join(f"## Area {n}\n\n1. Inspect valve {n} {'with care ' * 12}\n\n" for n in range(8)).encode()
)
INVALID = faithful(DOCUMENT) | {"decision_tree": [{"step": "Check"}]}

every_provider = pytest.mark.parametrize("local", PROVIDERS, indirect=True)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(
        language_models, "time", SimpleNamespace(sleep=asked.append, monotonic=time.monotonic)
    )
    return asked


@pytest.fixture
def local(request, new_mock, home):
    mock = new_mock(getattr(request, "param", "openai"))
    mock.configure(home, on_premises=True)
    return mock


@pytest.fixture
def hosted(request, new_mock, home):
    install(home, "open", "aggregated", "network")
    return new_mock(getattr(request, "param", "openai"))


def consented(mock, home, parsed=PARSED, **settings):
    config = mock.config(**settings)
    return extract_decision_tree(parsed, config, home, skill="open", consent=parcel_of(parsed, config).digest)


@pytest.mark.parametrize("hosted", PROVIDERS, indirect=True)
def test_a_tree_comes_back_and_the_request_was_listed_first(hosted, home):
    listed = []
    hosted.script = [
        lambda text: listed.append(bool(ledger.entry_of(home.db, hosted.bodies[0]))) or faithful(text)
    ]
    result = consented(hosted, home.path)
    assert (result.name, result.domain, result.warnings, listed) == ("Refunds", "retail", [], [True])
    [conditions] = [each.conditions for each in result.decision_tree if each.conditions]
    assert conditions["the amount is over 500"].sla_min == 120
    shown = detail(home.db, 1)
    assert shown.content == {"request": json.loads(hosted.bodies[0])}
    assert shown.line.what == f"Document to m1 ({hosted.provider}, hosted outside)"


def asked_on_premises(home):
    return [each for each in journal.newest_first(home.db) if each.event == "model asked on premises"]


def test_a_request_that_stays_on_premises_is_journalled_and_never_shows_in_the_ledgers_size(local, home):
    extract_decision_tree(PARSED, local.config(), home)
    [record] = asked_on_premises(home)
    assert (record.detail["size"], ledger.size(home.db)) == (len(local.bodies[0]), 0)


@every_provider
def test_a_model_that_ollama_relays_under_a_local_name_is_not_on_premises(local, home):
    local.is_ollama = True
    local.shown = Raw(200, b'{"remote_model": "gpt-oss:120b", "remote_host": "https://cloud.example:443"}')
    with pytest.raises(ForbiddenError, match=r"Ollama relays it to https://cloud\.example"):
        extract_decision_tree(PARSED, local.config(), home)
    assert local.bodies == []
    install(home, "open", "aggregated", "network")
    consented(local, home)
    assert detail(home.db, 1).entry["remote_host"] == "https://cloud.example:443"


@pytest.mark.parametrize("local", ["ollama"], indirect=True)
@pytest.mark.parametrize("shown", [Raw(404), Raw(200, b"<html>"), Raw(200, b'{"remote_host": 5}')])
def test_nothing_is_sent_to_an_ollama_that_does_not_say_where_its_model_runs(local, home, shown):
    local.shown = shown
    with pytest.raises(ProtocolError, match="/api/show"):
        extract_decision_tree(PARSED, local.config(), home)
    assert local.bodies == []


@every_provider
@pytest.mark.parametrize(
    "trouble",
    [
        Raw(429, headers={"Retry-After": "7"}),
        Raw(529),
        "cut off",
        INVALID,
        Raw(200, b"<html>"),
        Raw(200, b"[]"),
    ],
    ids=["429", "529", "cut off", "invalid", "html", "list"],
)
def test_a_retry_resends_the_same_bytes(local, home, waits, trouble):
    local.script = [trouble]
    assert extract_decision_tree(PARSED, local.config(), home).warnings == []
    assert (local.bodies, len(asked_on_premises(home))) == ([local.bodies[0]] * 2, 1)
    assert waits == {429: [7], 529: [1]}.get(getattr(trouble, "status", None), [])


@every_provider
@pytest.mark.parametrize(("trouble", "cause"), [("cut off", "cut off"), (INVALID, "0.instruction")])
def test_a_bad_answer_is_retried_only_once(local, home, trouble, cause):
    local.script = [trouble, trouble]
    with pytest.raises(ProtocolError, match=cause):
        extract_decision_tree(PARSED, local.config(), home)
    assert len(local.bodies) == 2


@pytest.mark.parametrize("local", ["openai", "anthropic"], indirect=True)
def test_a_refusal_is_not_retried(local, home):
    local.script = ["refusal"]
    with pytest.raises(ProtocolError, match="refused"):
        extract_decision_tree(PARSED, local.config(), home)
    assert len(local.bodies) == 1


def test_rate_limits_are_waited_out_within_bounds(local, home, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    local.script = [Raw(429, headers={"Retry-After": value}) for value in (date, "soon", "2.5", "3", "86400")]
    with pytest.raises(RateLimitError, match="429"):
        extract_decision_tree(PARSED, local.config(), home)
    assert waits[0] > 4 and waits[1:] == [2, 2.5]
    with pytest.raises(RateLimitError, match="86400 s"):
        extract_decision_tree(PARSED, local.config(), home)
    assert len(local.bodies) == 5


def test_a_silent_model_times_out(local, home):
    local.script = ["silence"] * 4
    with pytest.raises(UnreachableError, match="timeout_seconds"):
        extract_decision_tree(PARSED, local.config(timeout_seconds=0.2), home)


def test_a_broken_connection_is_tried_again(local, home):
    local.script = [Raw(200, b'{"choi', {"Content-Length": 500})]
    assert extract_decision_tree(PARSED, local.config(), home).warnings == []


def test_no_redirect_or_proxy_takes_the_document_elsewhere(local, new_mock, home, monkeypatch):
    other = new_mock()
    for variable in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, other.url.removesuffix("/v1"))
    local.script = [Raw(307, headers={"Location": f"{other.url}/chat/completions"})]
    with pytest.raises(ProtocolError, match="redirect"):
        extract_decision_tree(PARSED, local.config(), home)
    assert other.connections == 0


def test_https_needs_a_certificate_that_the_system_trusts(hosted, home, tmp_path, monkeypatch):
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=mock"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, None)
    )
    (pem := tmp_path / "mock.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + private_pem(key))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    hosted.use_tls(context)
    with pytest.raises(UnreachableError, match="certificate"):
        consented(hosted, home)
    assert hosted.bodies == []
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert consented(hosted, home).warnings == []


def test_an_answer_is_bounded(local, home):
    local.script = [Raw(200, b" " * (language_models.MAX_ANSWER_BYTES + 1))]
    with pytest.raises(ProtocolError, match="over 4,194,304 bytes"):
        extract_decision_tree(PARSED, local.config(), home)


@every_provider
def test_the_key_reaches_the_header_alone(local, home, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    echo = {"error": {"type": "authentication_error", "code": KEY, "message": f"{KEY} zebrafish"}}
    local.script = [Raw(401, json.dumps(echo).encode())]
    with pytest.raises(AuthenticationError, match="401, authentication_error") as refusal:
        extract_decision_tree(PARSED, local.config(api_key_env="MY_KEY"), home)
    assert local.headers[0]["Authorization"] == f"Bearer {KEY}"
    config = local.config(apiKey=KEY)
    seen = f"{refusal.value} {caplog.text} {config!r} {config.model_dump_json()}"
    assert KEY not in seen and "zebrafish" not in seen
    assert KEY.encode() not in readable(home.db)


@pytest.mark.parametrize("key", ["", f"{KEY}\nX: 1", f"“{KEY}”"])
def test_a_missing_or_malformed_key_sends_nothing(local, home, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", key)
    with pytest.raises(AuthenticationError) as refusal:
        extract_decision_tree(PARSED, local.config(api_key_env="MY_KEY"), home)
    assert (KEY in str(refusal.value), local.connections, ledger.size(home.db)) == (False, 0, 0)


@pytest.mark.parametrize(
    "url", [None, "127.0.0.1:1", f"http://u:{KEY}@127.0.0.1", f"http://127.0.0.1?k={KEY}"]
)
def test_a_base_url_is_checked(url):
    with pytest.raises(ValidationError, match=r"base_?[uU]rl") as refusal:
        LLMConfig.parse({"provider": "ollama", "model": "m1", "baseUrl": url})
    assert KEY not in str(refusal.value)


def test_the_temperature_can_be_left_to_the_model(local, home):
    for settings in ({}, {"temperature": "model"}):
        extract_decision_tree(PARSED, local.config(**settings), home)
    assert [json.loads(body).get("temperature") for body in local.bodies] == [0.2, None]


@every_provider
def test_a_long_document_is_split_and_a_failed_part_is_kept_in_its_place(local, home):
    local.script = [faithful, "cut off", "cut off"]
    result = extract_decision_tree(LONG, local.config(part_length=350), home)
    assert (len(asked_on_premises(home)), len(local.bodies)) == (4, 5)
    text = "\n".join(each.instruction for each in result.decision_tree)
    places = [text.index(f"valve {n} ") for n in range(8)]
    assert places == sorted(places)
    assert len({each.step for each in result.decision_tree}) == len(result.decision_tree)
    [warning] = result.warnings
    assert "part 2" in warning and result.confidence < 0.75


def test_a_model_that_gives_nothing_is_not_sent_the_rest(local, home):
    local.script = ["refusal"] * 3
    with pytest.raises(ProtocolError):
        extract_decision_tree(LONG, local.config(part_length=200), home)
    assert len(local.bodies) == 3


def test_dropped_and_invented_text_is_listed(local, home):
    local.script = [faithful(DOCUMENT.replace("1. 고객에게 결과를 알린다.", "").replace("500", "900"))]
    result = extract_decision_tree(PARSED, local.config(), home)
    last = result.decision_tree[-1]
    assert last.step == LEFT_OUT and "over 500" in last.instruction and "고객에게" in last.instruction
    assert [sum(word in each for each in result.warnings) for word in ("900", "500", "고객에게")] == [2, 1, 1]


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "a (2)", "b"]), st.sampled_from(DOCUMENT.split("\n"))), min_size=1
    )
)
def test_merging_loses_neither_the_documents_text_nor_a_condition(picks):
    conditions = [{"when": name, "action": "act", "sla_min": None} for name, _ in picks]
    tree = faithful("") | {"decision_tree": [node(name, line, conditions) for name, line in picks]}
    result = merge(PARSED, [Part(PARSED.text, read_draft(json.dumps(tree)))])
    assert missing_text(PARSED, result.decision_tree) == []
    assert len(result.decision_tree[0].conditions) == len(picks)
    assert len({each.step for each in result.decision_tree}) == len(result.decision_tree)


@pytest.mark.parametrize("hosted", PROVIDERS, indirect=True)
def test_a_hosted_model_receives_nothing_without_consent(hosted, home):
    with pytest.raises(ConsentError) as asked:
        extract_decision_tree(PARSED, hosted.config(), home, skill="open")
    assert (hosted.connections, ledger.size(home.db)) == (0, 0)
    extract_decision_tree(PARSED, hosted.config(), home, skill="open", consent=asked.value.consent)
    entry = detail(home.db, 1).entry
    assert (entry["on_premises"], entry["skill"], entry["policy"]["visibility"]) == (False, "open", "network")
    [record] = [each for each in journal.newest_first(home.db) if each.event == "consented"]
    assert record.detail["consent"] == entry["consent"] == asked.value.consent


def test_consent_is_to_one_document_endpoint_and_model(hosted, new_mock, home):
    other, consent = new_mock(), parcel_of(PARSED, hosted.config()).digest
    edited = parse_markdown(DOCUMENT.replace("500", "501").encode())
    for parsed, config in (
        (edited, hosted.config()),
        (PARSED, other.config()),
        (PARSED, hosted.config(model="m2")),
    ):
        with pytest.raises(ConsentError, match="something else"):
            extract_decision_tree(parsed, config, home, skill="open", consent=consent)
    assert hosted.connections == other.connections == 0


@pytest.mark.parametrize(
    "policy", [None, ("private", "network"), ("federated", "network"), ("aggregated", "org")], ids=str
)
def test_consent_is_not_enough_without_a_skill_that_shares_text(hosted, home, policy):
    if policy:
        install(home, "closed", *policy)
    consent = parcel_of(PARSED, hosted.config()).digest
    with pytest.raises(ForbiddenError, match="aggregated with visibility network"):
        extract_decision_tree(PARSED, hosted.config(), home, skill=policy and "closed", consent=consent)
    assert hosted.connections == 0


def test_only_node_toml_says_what_is_on_premises(local, new_mock, home, monkeypatch):
    other = new_mock()
    monkeypatch.setenv("KP_NODE__LLM__ON_PREMISES", json.dumps([other.url]))
    for config in other.config(), local.config(base_url=f"{local.url}/out"), local.config(model="m1:cloud"):
        with pytest.raises(ForbiddenError, match="not on premises"):
            extract_decision_tree(PARSED, config, home)
    assert local.connections == other.connections == 0


def test_the_gate_checks_for_itself(hosted, home):
    """No connection is made here: the gate alone is asked."""
    parcel = parcel_of(PARSED, hosted.config())
    gate = Gate(home, parcel.url)
    with pytest.raises(ConsentError):
        gate.admit(Document(parcel, 0, "open", None))
    with pytest.raises(ForbiddenError, match="not in the ledger"):
        gate.release(Document(parcel, 0, "open", parcel.digest), parcel.requests[0])
    plain = parcel_of(PARSED, hosted.config(base_url="http://model.invalid"))
    with pytest.raises(ForbiddenError, match="needs https"):
        gate.admit(Document(plain, 0, "open", plain.digest))


@pytest.mark.parametrize("change", ["pause", "tighten"])
def test_a_retry_is_checked_again(hosted, home, change):
    def meanwhile(_):
        pause.set_paused(home, True) if change == "pause" else install(home, "open", "private")
        return Raw(429)

    hosted.script = [meanwhile]
    with pytest.raises(anchor.StoppedError if change == "pause" else ForbiddenError):
        consented(hosted, home)
    assert len(hosted.bodies) == 1


def test_pause_and_a_stopped_ledger_stop_a_local_model_too(local, home):
    pause.set_paused(home, True)
    with pytest.raises(anchor.StoppedError, match="paused"):
        extract_decision_tree(PARSED, local.config(), home)
    pause.set_paused(home, False)
    (home.path / "ledger.anchor").unlink()
    with pytest.raises(anchor.StoppedError, match="stopped"):
        extract_decision_tree(PARSED, local.config(), home)
    assert local.connections == 0
