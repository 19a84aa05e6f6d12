import numpy as np
import pytest

from kp_node.base.encoder import MAX_TEXT_CHARACTERS, Encoder, EncoderError, install_encoder
from kp_proto.advisor import DEFAULT_ENCODER


def test_default_model_has_the_pinned_id(encoder):
    assert (encoder.id, encoder.width) == (DEFAULT_ENCODER, 384)


@pytest.mark.slow
def test_installed_encoder_installs_again_and_a_changed_one_is_refused(encoder_folder, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert install_encoder(encoder_folder, first) == install_encoder(first, second) == DEFAULT_ENCODER
    for file in second.iterdir():
        content = file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(EncoderError, match=f"not {DEFAULT_ENCODER}"):
            Encoder(second, DEFAULT_ENCODER)
        file.write_bytes(b"")
        with pytest.raises(EncoderError):
            Encoder(second, DEFAULT_ENCODER)
        file.write_bytes(content)


def test_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(EncoderError, match=tmp_path.name):
        install_encoder(tmp_path, tmp_path / "target")
    assert not (tmp_path / "target").exists()


def test_rare_words_decide_the_meaning(encoder):
    flight, plane, kettle = encoder.embed(["it is the flight", "airplane flights", "it is the kettle"])
    assert flight @ plane > flight @ kettle + 0.2


def test_any_text_has_unit_length_or_none(encoder):
    vectors = encoder.embed(["", " \n", "half a pair \ud83d", "\x00 予約", "word " * 10**6])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([0, 0, 1, 1, 1], abs=1e-5)


def test_only_the_start_of_a_long_text_is_read(encoder):
    start = "word ".ljust(MAX_TEXT_CHARACTERS)
    assert np.array_equal(*encoder.embed([start, start + "kettle"]))
