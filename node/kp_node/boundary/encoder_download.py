"""Fetching the text encoder from the model hub: the one request that does not pass the gate.

Only `init` does this, before the node holds any trace. The daemon never does.
"""

from pathlib import Path

import kp_runtime.telemetry  # noqa: F401
from kp_proto.errors import UnreachableError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_DEFAULT_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


def locate_encoder(name: str = DEFAULT_MODEL) -> Path:
    """The folder of an encoder that is named by folder or by hub id, downloading it if need be."""
    if Path(name).is_dir():
        return Path(name)

    from huggingface_hub import hf_hub_download

    revision = _DEFAULT_REVISION if name == DEFAULT_MODEL else None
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
