"""Trains a local model from traces in memory, and measures both models on conversations held out of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kp_node.advice.calibration import ENOUGH_CONVERSATIONS, Calibration, Ranking, fit_temperature, hits
from kp_node.advice.fitting import fit_calls, fit_replies
from kp_node.advice.local import LocalModel
from kp_node.advice.mixing import Experience, Pair, choose_mix
from kp_node.advice.shared import MappedModel, SharedModel
from kp_node.advice.shortlists import CalledChances
from kp_node.base.encoder import Encoder
from kp_node.learning.features import Table, blocks_of, table_of
from kp_node.learning.prediction import Heads, Matrix, Prediction
from kp_node.learning.toolset import Toolset
from kp_proto.limits import MAX_NAME_LENGTH, MAX_TOOLS
from kp_proto.tools import Tool
from kp_proto.units import ReasoningTrace

Conversation = Sequence[ReasoningTrace]

_FOLDS = 4
_ENOUGH_HELD_OUT = 1500  # Examples, after which no more folds are run


def train_local(
    conversations: Sequence[Conversation], tools: Sequence[Tool], encoder: Encoder, shared: SharedModel | None
) -> LocalModel | None:
    """Learn `tools`, or the tools seen if there are none. None if no conversation calls any of them."""
    if not (tools := tools or _undeclared_tools(conversations, shared)):
        return None
    toolset = Toolset(encoder, tools)
    found = [pair for unit, traces in enumerate(conversations) if (pair := blocks_of(unit, traces, toolset))]
    if not found:
        return None
    table, start = table_of([calls for calls, _ in found]), LocalModel.untrained(toolset).heads
    heads = replace(fit_calls(table, start), reply=fit_replies([replies for _, replies in found]))
    trial = _cross_validate(table, start, encoder.width)
    if trial is None or not Ranking.of(trial.local, trial.table).beats_chance:
        heads = replace(heads, risk=start.risk)
    model = LocalModel(toolset.names, heads, Experience.of(table, encoder.width))
    if trial is None:
        return model
    model, trial = _measure_local(model, trial)
    if shared is None:
        return model
    return _measure_shared(model, trial, MappedModel(shared, tools, toolset), toolset, conversations)


@dataclass(frozen=True)
class _Trial:
    """Held-out examples, in the order of their conversations, and what a local model made of them."""

    table: Table
    local: Prediction
    nearest: Matrix


def _cross_validate(table: Table, start: Heads, width: int) -> _Trial | None:
    folds, tried = _folds(table), np.zeros(len(table), np.bool_)
    if not folds.any():
        return None
    chances = np.zeros(table.answers.shape, np.float32)
    risks, strengths, nearest = np.zeros((3, len(table)), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        seen, questions = table[~held], table[held].questions()
        prediction = fit_calls(seen, start).predict(questions)
        chances[held], strengths[held] = prediction.probabilities, prediction.strengths
        risks[held] = 0 if prediction.risks is None else prediction.risks
        nearest[held] = Experience.of(seen, width).nearest(questions.features)
        tried |= held
        if np.count_nonzero(tried) >= _ENOUGH_HELD_OUT:
            break
    return _Trial(
        table[tried], Prediction(chances[tried], None, risks[tried], strengths[tried]), nearest[tried]
    )


def _folds(table: Table) -> NDArray[np.int64]:
    """Conversations that begin alike share a fold, or a repeated task would flatter the local model."""
    _, firsts, conversation = np.unique(table.units, return_index=True, return_inverse=True)
    numbers: dict[bytes, int] = {}
    openings = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in table.stored[firsts]])
    if len(numbers) < ENOUGH_CONVERSATIONS:  # The node does a few tasks over and over, so that is its work.
        openings = np.arange(len(firsts))
    folds: NDArray[np.int64] = openings[conversation] % _FOLDS
    return folds


def _measure_local(model: LocalModel, trial: _Trial) -> tuple[LocalModel, _Trial]:
    temperature = fit_temperature(trial.local, trial.table, usual=1)
    local = trial.local.tempered(temperature)
    model = replace(
        model,
        experience=model.experience.scaled_to(trial.nearest, local),
        temperature=temperature,
        chances={"local": CalledChances.of(local, trial.table)},
    )
    return model, replace(trial, local=local)


def _measure_shared(
    model: LocalModel, trial: _Trial, shared: MappedModel, own: Toolset, conversations: Sequence[Conversation]
) -> LocalModel:
    """No conversation is held out of the shared model, but privacy keeps it from fitting any one."""
    table = as_it_sees = trial.table
    if shared.toolset is not own:
        found = (
            blocks_of(unit, conversations[unit], shared.toolset) for unit in np.unique(table.units).tolist()
        )
        as_it_sees = table_of([pair[0] for pair in found if pair])
    raw = shared.predict(as_it_sees.questions(), trial.local)
    # Calls of tools that the model lacks say nothing about how sure it may be of its own.
    knows = table.answers @ ~shared.lacking
    calibration = Calibration.of(raw[knows], table[knows])
    theirs = calibration.apply(raw)
    pair = Pair.of(trial.local, theirs, shared.lacking, model.experience, trial.nearest)
    behind = float(hits(trial.local, table).mean() - hits(theirs, table).mean())
    mix = replace(choose_mix(pair, table), shared_risk=Ranking.of(raw, table).beats_chance, behind=behind)
    predictions = {"local": trial.local, "shared": theirs, "both": mix.apply(pair)}
    return replace(
        model,
        calibration=calibration,
        mix=mix,
        chances={name: CalledChances.of(one, table) for name, one in predictions.items()},
    )


def _undeclared_tools(conversations: Iterable[Conversation], shared: SharedModel | None) -> list[Tool]:
    """The tools seen, and the shared model's too if it goes by the same names."""
    steps = (step for traces in conversations for trace in traces for step in trace.steps)
    calls = Counter(step.tool.name for step in steps if step.type == "tool_call" and step.tool)
    names = [name for name, _ in calls.most_common() if 1 <= len(name) <= MAX_NAME_LENGTH]
    if shared and 2 * sum(calls[name] for name in shared.shape.tools) >= calls.total():
        names += shared.shape.tools
    return [Tool(name) for name in dict.fromkeys(names)][:MAX_TOOLS]
