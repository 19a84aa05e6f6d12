"""Promise 4, from the node's doors: however a conversation arrives, it counts once and changes no other."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from kp_node.boundary import budget
from kp_node.ingest.loading import ingest
from kp_node.learning.recipe import Recipe
from kp_node.learning.training_set import TrainingSet
from tests.builders import TOOLS, install, write_lines
from tests.node.boundary.scripted import accept_model
from tests.node.gateway import PRIVATE, agent_spans, call_spans, dialogue, exchanges, rows
from tests.node.otlp.sending import configure, pairs, send

pytestmark = pytest.mark.slow

SHAPES = ("whole log", "rows", "exchanges", "named rows", "calls", "named calls", "agent")
GREETING = ("hi", "Hello! How can I help?")
COMMON_REQUEST = "I want a refund"


@dataclass
class Conversation:
    shape: str
    records: list
    is_private: bool


def conversation(draw, number, shape):
    name, trace = f"c{number}", 100 * number + 1
    opening, provider_ids = draw.choice([(), GREETING]), draw.random() < 0.6
    # Records with neither a conversation id nor call ids have only their words to be told apart by.
    has_only_words = shape in ("rows", "exchanges") and not provider_ids
    request = None if has_only_words else draw.choice([None, COMMON_REQUEST])
    messages = dialogue(name, draw.choices(TOOLS, k=draw.randint(2, 5)), request, opening, provider_ids)
    records = {
        "whole log": lambda: [{"id": name, "messages": messages}],
        "rows": lambda: rows(name, messages),
        "exchanges": lambda: exchanges(name, messages),
        "named rows": lambda: rows(name, messages, conversation_id=name),
        "calls": lambda: call_spans(trace, messages),
        "named calls": lambda: call_spans(trace, messages, {"gen_ai.conversation.id": name}),
        "agent": lambda: agent_spans(trace, messages),
    }[shape]()
    # A bare greeting is no part of any conversation, so a label on that alone restricts nothing else.
    one = draw.choice(records[1:] if shape == "rows" and opening else records)
    labelled = draw.choice([[], [], records, [one]])
    for record in labelled:
        if isinstance(record, dict):
            record.update(PRIVATE)
        else:
            record.attributes.extend(pairs({"kp.privacy_level": "private"}))
    return Conversation(shape, records, bool(labelled))


def load(home, folder, records):
    configure(home)
    install(home)
    accept_model(home)
    for record in records:
        if isinstance(record, dict):
            ingest(home, [write_lines(folder / "log.jsonl", [record])], "support", pytest.fail)
        else:
            assert send(home, record, skill="support") == []


def outcome(home):
    """A round's sum before noise, and each trace's level and whether it takes part."""
    roster = budget.eligible(home.db, budget.Channel.GRADIENT, "support", 1).units
    recipe = Recipe.of(home, "support")
    weights = np.random.default_rng(0).normal(0, 0.1, recipe.shape.weight_count).astype(np.float32)
    total = TrainingSet.read(home, recipe, roster).clipped_sum(weights, roster)
    stored = home.db.execute("SELECT id, privacy_level, visibility, privacy_unit FROM units")
    return total, {id_: (*level, privacy_unit in roster) for id_, *level, privacy_unit in stored}


@pytest.mark.parametrize("seed", range(3))
def test_one_conversation_moves_the_sum_by_at_most_one_and_changes_no_other(new_home, tmp_path, seed):
    draw = random.Random(seed)
    conversations = [conversation(draw, number, shape) for number, shape in enumerate(SHAPES * 2)]
    arrivals = [(each, record) for each in conversations for record in each.records]
    draw.shuffle(arrivals)

    def without(left_out):
        load(home := new_home(), tmp_path, [record for each, record in arrivals if each is not left_out])
        return outcome(home)

    whole, levels = without(None)
    moves = []
    for left_out in conversations[: len(SHAPES)]:
        total, others = without(left_out)
        moves.append(np.linalg.norm(whole - total))
        assert moves[-1] <= (1e-5 if left_out.is_private else 1 + 1e-5), left_out.shape
        assert others.items() <= levels.items(), left_out.shape
    assert max(moves) > 0.5
