"""The federation's private certificate authority.

A client's certificate only gets it through the TLS handshake: what it may do is decided by its row in the
database. Only the server's own certificate is good for serving, so no member can pose as the coordinator.

While it is being replaced there are two. The old one still vouches for the server, so that every member can
connect and learn of the new one, which certifies the clients.
"""

import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kp_coordinator.base.settings import as_address
from kp_proto.errors import ValidationError
from kp_runtime.files import write_private

CERTIFICATE_LIFETIME = timedelta(days=825)

_AUTHORITY, _SERVER = "authority.pem", "server.pem"  # keys, each followed by its certificate
_WITNESS = "witness.key"
KEY_FILES = (_AUTHORITY, _SERVER, _WITNESS)
_AUTHORITY_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(hours=1)
_HOSTS_KEPT = 8
_PEM_END = b"-----END CERTIFICATE-----"

_Pair = tuple[ec.EllipticCurvePrivateKey, x509.Certificate]


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def read_witness_key(home: Path) -> Ed25519PrivateKey:
    try:
        return Ed25519PrivateKey.from_private_bytes((home / _WITNESS).read_bytes())
    except ValueError:
        raise ValidationError(f"{home / _WITNESS} does not hold a key: restore it from a backup") from None


def renewal_time(server: x509.Certificate) -> datetime:
    return server.not_valid_after_utc - CERTIFICATE_LIFETIME / 2


class Authority:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._pairs = _read(home / _AUTHORITY)
        self.witness_key = read_witness_key(home)

    @property
    def certificate(self) -> x509.Certificate:
        """The authority that vouches for the server."""
        return self._pairs[0][1]

    @property
    def certificates(self) -> list[x509.Certificate]:
        """Every authority in use. The last one certifies clients."""
        return [certificate for _, certificate in self._pairs]

    @property
    def is_being_replaced(self) -> bool:
        return len(self._pairs) > 1

    @staticmethod
    def create(home: Path) -> None:
        if not (home / _AUTHORITY).exists():
            write_private(home / _WITNESS, Ed25519PrivateKey.generate().private_bytes_raw())
            _write(home / _AUTHORITY, _new_authority())

    def replace_witness_key(self) -> None:
        self.witness_key = Ed25519PrivateKey.generate()
        write_private(self._home / _WITNESS, self.witness_key.private_bytes_raw())

    def begin_replacement(self) -> None:
        self._pairs.append(_new_authority())
        _write(self._home / _AUTHORITY, *self._pairs)

    def finish_replacement(self) -> None:
        self._pairs = self._pairs[-1:]
        _write(self._home / _AUTHORITY, *self._pairs)

    def certify_server(self, host: str) -> Path:
        """Return the file of the server's key and certificate, renewed if due or for another host.

        It also names the last few hosts, so that a member that dials one of them is told of the new one.
        """
        path = self._home / _SERVER
        key, current = _read(path)[0] if path.exists() else (new_key(), None)
        address = as_address(host)
        name: x509.GeneralName = x509.IPAddress(address) if address else x509.DNSName(host)
        earlier: list[x509.GeneralName] = []
        if current:
            earlier += current.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if current.issuer != self.certificate.subject:
                key = new_key()  # whoever had the old authority's key had this one too
            elif earlier[0] == name and current.not_valid_before_utc <= datetime.now(UTC) < renewal_time(
                current
            ):
                return path
        names = x509.SubjectAlternativeName(list(dict.fromkeys([name, *earlier]))[:_HOSTS_KEPT])
        builder = _leaf("coordinator", key.public_key(), datetime.now(UTC) + CERTIFICATE_LIFETIME)
        builder = builder.add_extension(names, critical=False)
        _write(path, (key, _sign(builder, ExtendedKeyUsageOID.SERVER_AUTH, self._pairs[0])))
        return path

    def server_certificate(self) -> x509.Certificate:
        return _read(self._home / _SERVER)[0][1]

    def certify_client(self, role: str, key: ec.EllipticCurvePublicKey, expires: datetime) -> bytes:
        certificate = _sign(_leaf(role, key, expires), ExtendedKeyUsageOID.CLIENT_AUTH, self._pairs[-1])
        return certificate.public_bytes(Encoding.DER)


def _new_authority() -> _Pair:
    # A name of its own, since TLS libraries look an issuer up by name.
    key, name = new_key(), _name(f"KnowledgePulse federation {secrets.token_hex(4)}")
    builder = (
        _builder(name, key.public_key(), datetime.now(UTC) + _AUTHORITY_LIFETIME, signs_certificates=True)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    )
    return key, builder.sign(key, hashes.SHA256())


def _leaf(role: str, key: ec.EllipticCurvePublicKey, expires: datetime) -> x509.CertificateBuilder:
    builder = _builder(_name(f"KnowledgePulse {role}"), key, expires, signs_certificates=False)
    return builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)


def _sign(
    builder: x509.CertificateBuilder, purpose: x509.ObjectIdentifier, issuer: _Pair
) -> x509.Certificate:
    key, certificate = issuer
    return (
        builder.issuer_name(certificate.subject)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        .sign(key, hashes.SHA256())
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, expires: datetime, *, signs_certificates: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .not_valid_after(expires)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _read(path: Path) -> list[_Pair]:
    blocks = path.read_bytes().rstrip().removesuffix(_PEM_END).split(_PEM_END)
    return [_parse(block + _PEM_END, path) for block in blocks]


def _parse(pem: bytes, path: Path) -> _Pair:
    try:
        key = serialization.load_pem_private_key(pem, None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key, x509.load_pem_x509_certificate(pem)
    except (ValueError, TypeError):
        pass
    raise ValidationError(f"{path} does not hold a key and its certificate: restore it from a backup")


def _write(path: Path, *pairs: _Pair) -> None:
    blocks = (
        key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate.public_bytes(Encoding.PEM)
        for key, certificate in pairs
    )
    write_private(path, b"".join(blocks))
