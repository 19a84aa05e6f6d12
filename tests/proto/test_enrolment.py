import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kp_proto.enrolment import decode_token, encode_token
from kp_proto.errors import ValidationError
from kp_proto.wire.membership_pb2 import Invitation


@given(st.text(max_size=20), st.binary(max_size=200))
def test_a_token_survives_being_wrapped_by_a_mail_program(name, authority):
    invitation = Invitation(name=name, authority=authority, rpc_port=1)
    assert decode_token("\r\n ".join(textwrap.wrap(encode_token(invitation), 30))) == invitation


def test_every_shortened_token_is_refused():
    token = encode_token(Invitation(name="acme", authority=bytes(range(60))))
    for length in range(len(token)):
        with pytest.raises(ValidationError):
            decode_token(token[:length])
