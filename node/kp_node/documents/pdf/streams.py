"""Bound what pdfminer unpacks. It has no hook for this, so the reading process replaces its decompressors."""

import io
import zlib
from types import SimpleNamespace

from pdfminer import pdftypes
from pdfminer.lzw import LZWDecoder

from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_PROCEDURE_UNPACKED_BYTES


def bound_streams() -> None:
    room = MAX_PROCEDURE_UNPACKED_BYTES

    def charged(data: bytes) -> bytes:
        nonlocal room
        if (room := room - len(data)) < 0:
            raise ValidationError(
                f"it unpacks to more than {MAX_PROCEDURE_UNPACKED_BYTES:,} bytes, as a stream bomb does"
            )
        return data

    def inflate(data: bytes) -> bytes:
        return charged(zlib.decompressobj().decompress(data, max(room, 0) + 1))

    def unpack_lzw(data: bytes) -> bytes:
        return b"".join(map(charged, LZWDecoder(io.BytesIO(data)).run()))

    # pdfminer would take a damaged stream for an empty one, and its page would silently lose text.
    def refuse(data: bytes) -> bytes:
        raise ValidationError("it is broken: a stream is damaged; export it again")

    vars(pdftypes).update(
        zlib=SimpleNamespace(decompress=inflate, error=zlib.error),
        lzwdecode=unpack_lzw,
        decompress_corrupted=refuse,
    )
