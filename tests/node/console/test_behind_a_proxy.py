"""The console in Chromium, behind nginx with TLS, under another name than the node's own."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from kp_node.demo.processes import free_ports
from kp_node.store import console_sessions
from tests.node.api.running import RunningNode
from tests.programs import wait_until

pytestmark = pytest.mark.slow

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate proxy.pem; ssl_certificate_key proxy.pem;
        location / {{ proxy_pass {node}; proxy_set_header Host $http_host; }}
    }}
}}"""
CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=node.test -keyout proxy.pem -out proxy.pem"


def listens(port):
    with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True


def test_signing_in_a_change_and_a_download_all_stay_under_tls(chromium, home, tmp_path, request):
    missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    nginx = shutil.which("nginx") or missing("nginx is not on PATH")
    (home.path / "node.toml").write_text('[api]\nbehind_tls_proxy = true\nhost_names = ["node.test"]\n')
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    with RunningNode(home) as node, chromium.new_context(ignore_https_errors=True) as context:
        with free_ports(1) as (port,):
            (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, node=node.url))
        request.addfinalizer(
            subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]).kill
        )
        wait_until(lambda: listens(port))
        page, asked, site = context.new_page(), [], f"https://node.test:{port}"
        page.on("request", lambda made: asked.append(made.url))

        page.goto(site)
        page.fill("#code", console_sessions.new_code(home.db))
        page.get_by_role("button", name="Sign in").dblclick()
        page.get_by_role("link", name="Ledger", exact=True).click()
        with page.expect_download() as saved:
            page.get_by_role("link", name="Download report").click()
        assert "The record is intact" in saved.value.path().read_text()
        page.get_by_role("button", name="Verify").click()
        page.wait_for_selector("#result:has-text('Intact')")
        assert [cookie["secure"] for cookie in context.cookies()] == [True]
        assert all(url.startswith(site) for url in asked)
