"""The certificates that a sandbox trusts: the machine's own, and those with which the proxy adds a credential."""

import os
import re
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
)

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def machine_bundle() -> str:
    """Certificates only, since a bundle can hold a private key too."""
    import certifi

    system = ssl.get_default_verify_paths()
    default = system.openssl_cafile if Path(system.openssl_cafile).exists() else certifi.where()
    found: list[str] = []
    for path in dict.fromkeys(filter(None, [default, *map(os.environ.get, BUNDLE_VARIABLES)])):
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_text(errors="replace"))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))


def interception_context(host: str) -> tuple[ssl.SSLContext, str]:
    """A TLS server context that poses as `host`, and the certificate of its root, whose key is discarded."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    root_key = ec.generate_private_key(ec.SECP256R1())
    key = ec.generate_private_key(ec.SECP256R1())
    root_name = f"CN=Forge proxy {x509.random_serial_number():x}"
    now = datetime.now(UTC)

    def issue(subject: str, owner: ec.EllipticCurvePrivateKey, *extensions: tuple[x509.ExtensionType, bool]) -> bytes:
        issuer, holder = (x509.Name.from_rfc4514_string(name) for name in (root_name, subject))
        builder = x509.CertificateBuilder(
            issuer, holder, owner.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(7)
        )
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), False)
        builder = builder.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()), False
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(root_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    try:
        name: x509.GeneralName = x509.IPAddress(ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    root = issue(root_name, root_key, (x509.BasicConstraints(True, 0), True), (signs_certificates, True))
    leaf = issue("CN=Forge proxy", key, (x509.SubjectAlternativeName([name]), False))
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as chain:  # the only way that `ssl` takes a key
        chain.write(private + leaf)
        chain.flush()
        context.load_cert_chain(chain.name)
    return context, root.decode()
