"""An operator who uses the console over HTTP, as a browser would."""

import html
import re

from kp_node.store import console_sessions


class Operator:
    def __init__(self, node, user=None):
        self.client = node.client(None, follow_redirects=True)
        page = self.client.post(
            "/console/sign-in", data={"code": console_sessions.new_code(node.home.db, user)}
        )
        self.csrf = hidden_fields(page.text)["csrf"]

    def get(self, path, status=200, /, **query):
        return _checked(self.client.get(f"/console{path}", params=query), status)

    def post(self, path, status=200, /, **form):
        return _checked(self.client.post(f"/console{path}", data={"csrf": self.csrf} | form), status)


def hidden_fields(page):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}


def words(page):
    """What a person reads on a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def _checked(answer, status):
    assert answer.status_code == status, words(answer.text)
    return answer.text
