"""The federation's private certificate authority.

A client's certificate only gets it through the TLS handshake: what it may do is decided by its row in the
database. Only the server's own certificate is good for serving, so no member can pose as the coordinator.
"""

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

_AUTHORITY, _SERVER = "authority.pem", "server.pem"  # each holds a key, then its certificate
_WITNESS = "witness.key"
KEY_FILES = (_AUTHORITY, _SERVER, _WITNESS)
_AUTHORITY_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(hours=1)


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
        self._key, self.certificate = _read(home / _AUTHORITY)
        self.witness_key = read_witness_key(home)

    @staticmethod
    def create(home: Path) -> None:
        if (home / _AUTHORITY).exists():
            return
        write_private(home / _WITNESS, Ed25519PrivateKey.generate().private_bytes_raw())
        key, name = new_key(), _name("KnowledgePulse federation")
        builder = (
            _builder(name, key.public_key(), datetime.now(UTC) + _AUTHORITY_LIFETIME, signs_certificates=True)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        )
        _write(home / _AUTHORITY, key, builder.sign(key, hashes.SHA256()))

    def certify_server(self, host: str) -> Path:
        """Return the file of the server's key and certificate, renewed if due or for another host."""
        path = self._home / _SERVER
        key, current = _read(path) if path.exists() else (new_key(), None)
        address = as_address(host)
        names = x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)])
        if (
            current
            and current.extensions.get_extension_for_class(type(names)).value == names
            and current.not_valid_before_utc <= datetime.now(UTC) < renewal_time(current)
        ):
            return path
        expires = datetime.now(UTC) + CERTIFICATE_LIFETIME
        builder = self._leaf("KnowledgePulse coordinator", key.public_key(), expires)
        builder = builder.add_extension(names, critical=False)
        _write(path, key, self._sign(builder, ExtendedKeyUsageOID.SERVER_AUTH))
        return path

    def server_certificate(self) -> x509.Certificate:
        return _read(self._home / _SERVER)[1]

    def certify_client(self, role: str, key: ec.EllipticCurvePublicKey, expires: datetime) -> bytes:
        builder = self._leaf(f"KnowledgePulse {role}", key, expires)
        return self._sign(builder, ExtendedKeyUsageOID.CLIENT_AUTH).public_bytes(Encoding.DER)

    def _leaf(self, name: str, key: ec.EllipticCurvePublicKey, expires: datetime) -> x509.CertificateBuilder:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            _builder(_name(name), key, expires, signs_certificates=False)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(issuer, critical=False)
        )

    def _sign(self, builder: x509.CertificateBuilder, purpose: x509.ObjectIdentifier) -> x509.Certificate:
        builder = builder.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        return builder.sign(self._key, hashes.SHA256())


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


def _read(path: Path) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    pem = path.read_bytes()
    try:
        key = serialization.load_pem_private_key(pem, None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return key, x509.load_pem_x509_certificate(pem)
    except (ValueError, TypeError):
        pass
    raise ValidationError(f"{path} does not hold a key and its certificate: restore it from a backup")


def _write(path: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> None:
    pem = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_private(path, pem + certificate.public_bytes(Encoding.PEM))
