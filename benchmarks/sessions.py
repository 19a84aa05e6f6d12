"""CPU time to load a coding session of 0.5 and of 5 MB, and to follow one more call at the end of each.

python benchmarks/sessions.py
"""

import json
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from random import Random

from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import create_home
from kp_node.ingest.following import Follower
from kp_node.ingest.loading import Load, ingest

WORDS = [f"word{number}" for number in range(5000)]
FOLLOWED_CALLS = 10


def lines_of_call(session, number, random):
    """A request at every twentieth call, and then a reply and its result, as Claude Code writes them."""
    id_, output = f"toolu_{uuid.uuid4().hex}", " ".join(random.choices(WORDS, k=300))
    messages = [
        {"role": "user", "content": f"Do task {number}"},
        {
            "role": "assistant",
            "id": id_,
            "content": [{"type": "tool_use", "id": id_, "name": "Read", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": output}]},
    ]
    lines = (
        {"type": message["role"], "sessionId": session, "uuid": str(uuid.uuid4()), "message": message}
        for message in messages[number % 20 > 0 :]
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(home, folder, size):
    session, random, number = str(uuid.uuid4()), Random(0), 0
    path = folder / f"{session}.jsonl"
    with path.open("w") as file:
        while file.tell() < size:
            file.write(lines_of_call(session, number, random))
            number += 1
    load = cpu_seconds(lambda: ingest(home, [path], None, print))
    follower, polls = Follower(Load(home, None, print), [path]), []
    follower.poll()
    for more in range(FOLLOWED_CALLS):
        with path.open("a") as file:
            file.write(lines_of_call(session, number + more, random))
        polls.append(cpu_seconds(follower.poll))
    return load, statistics.median(polls)


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = create_home(Path(folder) / "home", locate_encoder())
        measure(home, Path(folder), 10_000)  # loads the encoder
        for megabytes in (0.5, 5):
            load, poll = measure(home, Path(folder), megabytes * 1e6)
            print(f"{megabytes} MB: loads in {load:.2f} s; one more call takes {poll * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
