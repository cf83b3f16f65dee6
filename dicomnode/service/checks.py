"""What `dicomnode check` tests."""

import shutil
import socket
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dicomnode.analyses.model_set import ModelSet
from dicomnode.config import Config, Peer, load_config
from dicomnode.errors import Unavailable, UserError
from dicomnode.inference.devices import explaining_faults_of, gpus_for
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.ownership import is_served
from dicomnode.network import sending, stow_client, transport
from dicomnode.network.sending import Unreachable


@dataclass(frozen=True)
class CheckResult:
    name: str
    ok: bool
    detail: str
    mend: str | None = None


def run_checks(path: Path) -> Iterator[CheckResult]:
    try:
        config = load_config(path)
    except UserError as error:
        yield CheckResult(
            "config", False, str(error), "correct the file; every key is explained in docs/configuration.md"
        )
        return
    yield CheckResult("config", True, str(path))
    node, web = config.node, config.web
    ports = [("DICOM port", node.host, node.port), ("web port", web.host, web.port)]
    checks: list[tuple[str, Callable[[Config], str], str]] = [
        ("data folder", _data_folder, "free some space, or choose a data_dir that this user can write to"),
        ("weights", _weights, "install dicomnode again, or correct models in [analysis]"),
    ]
    if config.analysis.cluster:
        checks.append(("cluster", _cluster, "start the scheduler and its workers as in docs/scaling.md"))
    else:
        checks.append(("device", _device, 'see GPUs in docs/scaling.md for the driver, or set device = "cpu"'))
    if config.tls:
        checks.append(("TLS", _tls, "correct the files named in [tls]"))
        ports += [("TLS port", node.host, config.tls.port)] if config.tls.port else []
    mend_port = "choose another port, or a host that is an address of this machine"
    checks += [(name, partial(_port, host=host, port=port), mend_port) for name, host, port in ports]
    mend_peer = f"check its title, host, port and firewall, and that it knows the AE title {node.ae_title}"
    checks += [(f"peer {peer.ae_title}", partial(echo_peer, peer=peer), mend_peer) for peer in config.peers]
    for name, test, mend in checks:
        try:
            yield CheckResult(name, True, test(config))
        except (UserError, Unavailable, Unreachable, OSError) as error:
            yield CheckResult(name, False, str(error), mend)
    if is_served(node.data_dir):
        Ledger(node.data_dir).nudge()  # a peer that answers again need not wait for its next try
    if not config.peers:
        yield CheckResult("peers", False, "there are none, so nobody may send", "add a [[peers]] entry")


def echo_peer(config: Config, peer: Peer) -> str:
    if peer.stow_url:
        stow_client.probe(config, peer)
        return "its STOW-RS service answers"
    if not peer.port:
        return "it only sends, so there is nothing to echo"
    sending.echo(config, peer)
    return "it answers C-ECHO"


def _data_folder(config: Config) -> str:
    folder = Ledger(config.node.data_dir).folder
    tempfile.TemporaryFile(dir=folder).close()
    if (free := shutil.disk_usage(folder).free >> 20) < config.node.min_free_mb:
        raise UserError(f"{folder} has {free} MB free, less than min_free_mb")
    return f"{folder}, {free} MB free"


def _weights(config: Config) -> str:
    return ModelSet.read(config.analysis.models).version


def _device(config: Config) -> str:
    from dicomnode.analyses.detector import Detector

    gpus, descriptions = gpus_for(config.analysis.device), []
    if gpus.problem:
        raise Unavailable(f"{gpus.problem}. The node would run the networks on the CPU")
    for device in gpus.names or ["cpu"]:
        with explaining_faults_of(device):
            (detector := Detector(config.analysis.models, device)).warm_up()
        descriptions.append(detector.describe())
    return f"the networks run on {', '.join(descriptions)}"


def _cluster(config: Config) -> str:
    from dicomnode.workers.tasks import on_cluster

    return on_cluster(config.analysis).describe()


def _tls(config: Config) -> str:
    assert config.tls
    transport.tls_context(config.tls, server=True)
    return "the certificate, key and trusted certificates load"


def _port(config: Config, host: str, port: int) -> str:
    if is_served(config.node.data_dir):
        socket.create_connection((host, port), timeout=5).close()
        return f"{host}:{port} is served by the running node"
    transport.listening_socket(host, port).close()
    return f"{host}:{port} is free"
