"""Write small PDFs by hand, for what a word processor would never save."""

import zlib


def stream(content, entries="", packed=None):
    packed = packed or zlib.compress(content)
    return f"<</Length {len(packed)}/Filter/FlateDecode{entries}>>stream\n".encode() + packed + b"\nendstream"


def text(words, x=72, y=700, size=11, font="F1"):
    return f"BT /{font} {size} Tf {x} {y} Td ({words}) Tj ET\n".encode()


def pdf(*pages, drawings=(), trailer=""):
    """Each page is a stream. They can use fonts F1 and F2 (bold), picture Im and drawings X0, X1, …"""
    fonts = (
        "/F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
        "/F2<</Type/Font/Subtype/Type1/BaseFont/Helvetica-Bold>>"
    )
    forms = "".join(f"/X{n} {5 + n} 0 R" for n in range(len(drawings)))
    first = 5 + len(drawings)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 612 792]/Resources 3 0 R>>".encode(),
        f"<</Font<<{fonts}>>/XObject<</Im 4 0 R{forms}>>>>".encode(),
        stream(b"\0", "/Subtype/Image/Width 1/Height 1/BitsPerComponent 8/ColorSpace/DeviceGray"),
        *(stream(drawing, "/Subtype/Form/BBox[0 0 612 792]/Resources 3 0 R") for drawing in drawings),
    ]
    for page in pages:
        objects += [f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R>>".encode(), page]
    body, table = b"%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    return body + (table + end).encode()


def bomb(megabytes):
    """A zlib stream of spaces, made without compressing them all."""
    packer = zlib.compressobj()
    blocks = [packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2)]
    return blocks[0] + blocks[1] * (megabytes - 1)
