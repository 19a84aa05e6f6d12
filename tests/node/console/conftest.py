import os
import shutil

import pytest

from tests.builders import install
from tests.node.api.running import RunningNode
from tests.node.console.signing_in import Operator


@pytest.fixture(scope="module")
def node(new_home):
    """A daemon for a whole module, whose tests keep to their own skills and ids."""
    home = new_home()
    install(home)
    with RunningNode(home) as running:
        yield running


@pytest.fixture
def operator(node):
    return Operator(node)


@pytest.fixture(scope="module")
def chromium():
    missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("the playwright package is not installed")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        # Nothing but loopback resolves, so the browser cannot call its maker.
        rules = "MAP node.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        arguments = [f"--host-resolver-rules={rules}", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=path, args=arguments)
        yield browser
        browser.close()
