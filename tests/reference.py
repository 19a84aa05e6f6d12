"""Reference data kept beside the checkout. Tests that read it skip when it is absent."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no reference data beside the checkout")
