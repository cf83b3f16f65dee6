"""Sockets, TLS and the application entity, tuned and bounded beyond pynetdicom's defaults."""

import socket
import ssl

from pydicom import uid
from pynetdicom import AE

from dicomnode import MANUFACTURER, __version__
from dicomnode.config import NodeSettings, TlsSettings
from dicomnode.errors import UserError

MAXIMUM_PDU_BYTES = 2**20
_CONNECT_SECONDS = 10
IMPLEMENTATION_UID = uid.generate_uid(entropy_srcs=[MANUFACTURER, "implementation"])


def application_entity(node: NodeSettings) -> AE:
    entity = AE(node.ae_title)
    entity.implementation_class_uid = IMPLEMENTATION_UID
    entity.implementation_version_name = f"DICOMNODE_{__version__}"
    entity.maximum_pdu_size = MAXIMUM_PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = min(_CONNECT_SECONDS, node.timeout_seconds)
    entity.dimse_timeout = entity.network_timeout = node.timeout_seconds
    return entity


def tls_context(settings: TlsSettings, server: bool) -> ssl.SSLContext:
    """Both sides must show a certificate that `trusted` vouches for."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(settings.certificate, settings.private_key, password="")
        context.load_verify_locations(settings.trusted)
    except OSError as error:
        raise UserError(
            f"[tls] needs a PEM certificate, its unencrypted key and trusted PEM certificates: {error}"
        ) from error
    return context


def listening_socket(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen on {host}:{port}: {error.strerror}") from error
