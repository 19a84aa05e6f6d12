"""Answers are put together from JSON text, and must still be JSON that says the same."""

import json

from hypothesis import given
from hypothesis import strategies as st

from kp_node.api.entries import entry_json, items_json, json_object
from kp_node.store.units import Entry


@given(st.text(), st.text(), st.none() | st.text())
def test_users_text_stays_text(id_, content, skill):
    unit = {"id": id_, "task": {"objective": content}}
    entry = Entry(id_, json.dumps(unit), "ReasoningTrace", skill, None, "private", "org", "then", "now")
    answer = json.loads(json_object(data=entry_json(entry), items=items_json([entry, entry]), text=content))
    assert (answer["data"]["id"], answer["data"]["unit"], answer["data"]["skill"]) == (id_, unit, skill)
    assert answer["items"] == [unit | answer["data"]] * 2
    assert answer["text"] == content
