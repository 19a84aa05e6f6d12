import pytest

from kp_node.base.encoder import Encoder, install_encoder


@pytest.fixture(scope="session")
def encoder(encoder_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return Encoder(folder, install_encoder(encoder_folder, folder))
