"""Signing in through a real OpenID provider, in Chromium. The provider is another site than the node."""

import os
import subprocess
from pathlib import Path

import pytest

from kp_node.audit import entries
from kp_node.demo.processes import free_ports
from kp_node.store import journal
from tests.node.api.running import RunningNode
from tests.programs import node as kp_node

pytestmark = pytest.mark.slow

PROVIDER = Path(__file__).with_name("provider")


@pytest.fixture(scope="module")
def node(new_home):
    if not (PROVIDER / "node_modules").is_dir():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing(f"run `npm ci` in {PROVIDER}")
    home = new_home()
    with free_ports(1) as (port,):
        settings = f'issuer = "http://localhost:{port}"\nclient_id = "kp-node"\nclient_secret_env = "SECRET"'
    (home.path / "node.toml").write_text(f"[sign_in]\n{settings}\n")
    for name in ("Ann@example.org", "unverified@example.org"):
        kp_node(home.path, "users", "add", name, "--role", "auditor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECRET", "test secret")
        with RunningNode(home) as running:
            command = ["node", "serve.js", str(port), f"{running.url}/console/sign-in/callback"]
            with subprocess.Popen(command, cwd=PROVIDER, stdout=subprocess.PIPE, text=True) as provider:
                assert "listening\n" in provider.stdout
                yield running
                provider.kill()


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        yield context.new_page()


def sign_in(page, node, name):
    page.goto(f"{node.url}/console")
    page.get_by_role("link", name="Sign in with your organisation").click()
    page.fill("[name=login]", name)
    page.fill("[name=password]", "anything")
    page.get_by_role("button", name="Sign-in").click()
    with page.expect_request("**/sign-in/callback*") as callback:
        page.get_by_role("button", name="Continue").click()
    return callback.value.url


def test_a_named_user_gets_their_role_and_the_answer_works_once(page, node):
    callback = sign_in(page, node, "ann@example.org")
    page.wait_for_selector("h1:text-is('Overview')")
    assert "ann@example.org, auditor" in page.inner_text("header")
    assert page.goto(f"{node.url}/console/traces").status == 403
    entry = next(journal.newest_first(node.home.db))
    assert (entry.actor, entry.detail) == ("user:ann@example.org", {"by": "OpenID Connect"})
    assert entries.poll_counts(node.home.db)["sign-in"] >= 3

    stranger = node.client(None)
    assert stranger.get(callback).status_code == 401
    stranger.get("/console/sign-in/provider")
    assert "did not begin in this browser" in stranger.get(callback).text


@pytest.mark.parametrize(
    ("name", "reason"), [("bob@example.org", "is no user"), ("unverified@example.org", "has not verified")]
)
def test_the_providers_word_alone_is_not_enough(page, node, name, reason):
    sign_in(page, node, name)
    assert reason in page.get_by_role("alert").inner_text()
    page.goto(f"{node.url}/console")
    assert page.inner_text("h1") == "Sign in"


def test_a_made_up_code_is_refused(node):
    browser = node.client(None)
    sent_to = browser.get("/console/sign-in/provider").next_request.url
    assert sent_to.params["code_challenge_method"] == "S256"
    answer = browser.get("/console/sign-in/callback", params={"code": "x", "state": sent_to.params["state"]})
    assert answer.status_code == 401 and "invalid_grant" in answer.text
