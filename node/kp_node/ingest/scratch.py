"""A node that lasts for one command, so that logs are put together exactly as `ingest` would."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from kp_node.home import Home, create_home


@contextmanager
def scratch_node(encoder_source: Path) -> Iterator[Home]:
    """It has no daemon and no peer, so nothing can leave it."""
    with TemporaryDirectory(prefix="kp-scratch-") as folder:
        home = create_home(Path(folder), encoder_source)
        with closing(home.db):
            yield home
