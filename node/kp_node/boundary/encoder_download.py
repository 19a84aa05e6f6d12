"""Fetching the text encoder from the model hub: the one request that does not pass the gate.

A command does this when it makes a node, changes its encoder, or runs without one. The daemon never does.
"""

from pathlib import Path

import kp_runtime.telemetry  # noqa: F401
from kp_proto.encoders import ENGLISH, known_encoder
from kp_proto.errors import UnreachableError


def locate_encoder(name: str = ENGLISH.name) -> Path:
    """The folder of an encoder that is given by name, hub id or folder, downloading it if need be."""
    known = known_encoder(name)
    if Path(name).is_dir() and not (known and name == known.name):
        return Path(name)

    from huggingface_hub import hf_hub_download

    name, revision = (known.hub_model, known.revision) if known else (name, None)
    try:
        hf_hub_download(name, "model.safetensors", revision=revision)
        return Path(hf_hub_download(name, "tokenizer.json", revision=revision)).parent
    except Exception as error:
        raise UnreachableError(
            f"{name} is not a folder, and fetching it from the model hub failed ({type(error).__name__}): "
            "pass --encoder with a folder that holds its tokenizer.json and model.safetensors"
        ) from error


if __name__ == "__main__":
    locate_encoder()
