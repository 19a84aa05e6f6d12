import pytest
from hypothesis import settings

import kp_runtime.telemetry  # noqa: F401
from kp_node.base.encoder import install_encoder
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import create_home

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def encoder_folder():
    return locate_encoder()


@pytest.fixture(scope="session")
def new_home(encoder_folder, tmp_path_factory):
    """Makes nodes that share one copy of the encoder's files."""
    installed = tmp_path_factory.mktemp("encoder")
    install_encoder(encoder_folder, installed)

    def make():
        home = create_home(tmp_path_factory.mktemp("node"), installed)
        for file in (home.path / "encoder").iterdir():
            file.unlink()
            file.hardlink_to(installed / file.name)
        return home

    return make


@pytest.fixture
def home(new_home):
    return new_home()
