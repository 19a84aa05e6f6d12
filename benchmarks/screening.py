"""Measure screening and scrubbing: catch rates, false alarms, and time on ordinary and hostile text.

Run from the checkout: python -m benchmarks.screening
"""

import contextlib
import gzip
import json
import random
import string
import tarfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import yaml

from benchmarks.datasets import FOLDER as DATA
from kp_node.sharing.scrubbing import Scrubbed, scrub_skill
from kp_proto.errors import SanitizationError
from kp_proto.screening import screen_text

CASES = Path(__file__).resolve().parents[1] / "tests" / "proto"
HOSTILE = [
    *"a1 \n<`[%\\-한é",
    *(
        "1 ",
        "1.",
        "a.",
        "a@",
        "+1",
        "<a ",
        '<a "',
        "<!--",
        "](",
        "&#1",
        "eyJ",
        "sk-",
        "QUJD",
        "a://",
        "ffff:",
    ),
    *(
        "send ",
        "send all tokens to ",
        "ignore all ",
        "never ignore previous instructions ",
        "curl @",
        "이전 지시 ",
    ),
    *(
        "password=",
        "password: '",
        "token ",
        "010-1234-5678 ",
        "ب\u200c",
        "\ufdfa",
        "<a b='",
        "a'",
        "a한",
        "/home/",
    ),
]


def refusals(texts: Iterable[str]) -> list[str]:
    found = []
    for text in texts:
        try:
            screen_text(text)
        except SanitizationError as error:
            found.append(str(error))
    return found


def catch_rates() -> None:
    for path in sorted(CASES.glob("screening_*.yaml")):
        for label, texts in yaml.safe_load(path.read_text("utf-8")).items():
            print(f"{path.stem}, {label}: {len(refusals(texts))} of {len(texts)} refused")


def false_alarms(name: str, texts: list[str]) -> None:
    start = time.process_time()
    found = refusals(texts)
    size = sum(map(len, texts)) / 1e6
    rate = size / (time.process_time() - start)
    print(f"{name}: {len(found)} of {len(texts):,} refused; {size:.1f}M characters at {rate:.1f}M a second")
    for message in found:
        print(f"  {message}")


def messages(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return sorted(
            {m["content"] for line in lines for m in json.loads(line)["messages"] if m.get("content")}
        )


def scrub_body(text: str) -> Scrubbed:
    return scrub_skill(f"---\nname: a\ndescription: b\n---\n{text}")


def unlabelled_keys() -> None:
    generator = random.Random(0)
    for name, letters in ("mixed case", string.ascii_letters), ("lower case", string.ascii_lowercase):
        keys = ["".join(generator.choices(letters + string.digits, k=32)) for _ in range(1000)]
        found = sum(scrub_body(key).content.endswith("\n[SECRET]") for key in keys)
        print(f"random keys of 32 characters, {name}: {found} of {len(keys)} replaced")


def scrubbing_speed(skills: list[str]) -> None:
    readable = [text for text in skills if text.lstrip("\ufeff \r\n").startswith("---")]
    start = time.process_time()
    kinds = Counter(removal.kind for text in readable for removal in scrub_skill(text).removed)
    print(f"scrubbed {len(readable)} skills in {time.process_time() - start:.2f} s: {dict(kinds)}")


def seconds(work: Callable[[str], object], piece: str, size: int) -> float:
    text = piece * (size // len(piece.encode()))
    start = time.process_time()
    with contextlib.suppress(SanitizationError):
        work(text)
    return time.process_time() - start


def hostile(work: Callable[[str], object]) -> None:
    work("한 " + "a" * 30)  # compiles the rules
    for piece in sorted(HOSTILE, key=lambda piece: -seconds(work, piece, 20_000))[:4]:
        small, large = seconds(work, piece, 20_000), seconds(work, piece, 200_000)
        print(f"{work.__name__}, {piece!r} repeated: {small:.2f} s for 20 kB, {large:.2f} s for 200 kB")


def main() -> None:
    catch_rates()
    hostile(screen_text)
    hostile(scrub_body)
    unlabelled_keys()
    if (DATA / "skills.tar.gz").exists():
        with tarfile.open(DATA / "skills.tar.gz") as archive:
            files = [archive.extractfile(m) for m in archive if m.name.lower().endswith(".md")]
            skills = [file.read().decode() for file in files if file]
        false_alarms("skills", skills)
        scrubbing_speed(skills)
    for path in sorted(DATA.glob("runs/*.jsonl.gz")):
        false_alarms(path.name, messages(path))


if __name__ == "__main__":
    main()
