"""Data that is not in the repository. A test that lacks its data skips, and pytest's summary says why."""

import os
from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[1]

DATA = _ROOT.parent / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no reference data beside the checkout")


def recorded(name):
    """A file of runs or of tool definitions, from what `make bench-data` builds or the reference data."""
    for folder in (Path(os.environ.get("BENCH_DATA") or _ROOT / "build/data"), DATA):
        if (folder / name).exists():
            return folder / name
    return pytest.skip(f"no {name}; `make bench-data` builds star, workbench and services")
