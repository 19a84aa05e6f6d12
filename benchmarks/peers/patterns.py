"""The share of held-out runs that published patterns open, through a real coordinator and ten real homes.

A pattern opens a run when their first three calls are the same, with parallel groups flattened and repeats
collapsed. The runs arrive either at once, or in a random order over 30 nights on the default schedule.
"""

import json
import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby, islice, product
from pathlib import Path

from benchmarks.peers.federation import federation_of, load, new_home
from benchmarks.peers.options import Options, in_scratch, side_by_side
from benchmarks.splits import Json, Split, read_lines, write_lines
from kp_node.sharing.catching_up import connected
from kp_node.sharing.publishing import publish
from kp_node.store import pool

_NIGHTS = (30, 1)
_THRESHOLDS = (0, None)
_OPENING_CALLS = 3


def measure(options: Options) -> Json:
    jobs = (
        partial(in_scratch, partial(_measure, options, *setting)) for setting in product(_NIGHTS, _THRESHOLDS)
    )
    return {"settings": side_by_side(jobs)}


def _measure(options: Options, nights: int, threshold: float | None, scratch: Path) -> Json:
    """Each set whose members have the same tool names is a skill of its own, in one federation."""
    splits = [options.split(name, scratch) for name in options.sets]
    splits = [split.write() for split in splits if not split.has_definitions]
    skills = [split.aggregated_skill(threshold) for split in splits]
    homes = [new_home(scratch / log.stem, *skills) for log in splits[0].logs]
    arriving = [
        (home, split.name, read_lines(log))
        for split in splits
        for home, log in zip(homes, split.logs, strict=True)
    ]
    for _, _, runs in arriving:
        random.Random(options.seed).shuffle(runs)
    first_slot, released = next(homes[0].config.sharing.slots_after(datetime.now(UTC))), set()
    with federation_of(homes):
        for night in range(nights):
            for home, skill, runs in arriving:
                load(home, skill, write_lines(scratch / "night.jsonl", runs[night::nights]))
            for home in homes:
                if publish(home, slot=first_slot + timedelta(days=night)).posted:
                    released.add(night + 1)
        with connected(homes[0]):
            mirrored = [json.loads(entry.json) for entry in pool.entries(homes[0].db)]
    return {
        "nights": nights,
        "quality_threshold": homes[0].skills().require(splits[0].name).skill.kp.quality_threshold,
        "released_on_nights": sorted(released),
        "sets": {split.name: _coverage(split, mirrored) for split in splits},
    }


def _coverage(split: Split, mirrored: list[Json]) -> Json:
    patterns = [unit["tool_sequence"] for unit in mirrored if unit["x_skill"] == split.name]
    published = {_opening(tool["name"] for stage in stages for tool in stage["tools"]) for stages in patterns}
    openings = [
        _opening(
            call["function"]["name"] for turn in run["messages"] for call in turn.get("tool_calls") or ()
        )
        for run in split.held_out
    ]
    opened = [opening in published for opening in openings if opening]
    return {"patterns": len(patterns), "runs": len(opened), "opened": 100 * sum(opened) / len(opened)}


def _opening(tools: Iterable[str]) -> tuple[str, ...]:
    return tuple(islice((tool for tool, _ in groupby(tools)), _OPENING_CALLS))
