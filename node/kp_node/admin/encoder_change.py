"""Giving a node another text encoder, such as the one that its federation chose."""

from pathlib import Path
from tempfile import TemporaryDirectory

from kp_node.base.encoder import Encoder, install_encoder
from kp_node.home import ENCODER, Home
from kp_node.store import journal, reindexing
from kp_proto.encoders import encoder_name
from kp_proto.errors import ConflictError
from kp_runtime.files import AlreadyRunningError, daemon_lock


def change_encoder(home: Home, source: Path) -> str:
    """Install the encoder, and read every stored unit again with it. Returns its id.

    Traces, budgets and the ledger stay as they are. If this is interrupted, running it again completes it.
    """
    try:
        with daemon_lock(home.path), TemporaryDirectory(dir=home.path, prefix=".draft-") as draft:
            encoder = Encoder(Path(draft), install_encoder(source, Path(draft)))
            if encoder.id != home.encoder_id:
                with home.db.transaction():
                    reindexing.use_encoder(home.db, encoder)
                    journal.record(home.db, "encoder changed", encoder_name(encoder.id), {})
            return install_encoder(Path(draft), home.path / ENCODER)
    except AlreadyRunningError:
        raise ConflictError("the daemon holds the present encoder: stop it, and run this again") from None
