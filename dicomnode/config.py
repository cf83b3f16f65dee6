"""The node's settings: `config.toml`, overridden by DICOMNODE_<SECTION>__<KEY> in the environment."""

import difflib
import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from dicomnode.errors import UserError
from dicomnode.findings import DEFAULT_POINT, OperatingPoint, operating_point
from dicomnode.inference.devices import DEVICE_PATTERN
from dicomnode.kinds import DEFAULT_OUTPUTS, Kind, Output

ENVIRONMENT_PREFIX = "DICOMNODE_"


class PeerMistake(ValueError):
    """One that only several keys together make. It names the key to mend, so that a form can mark its field."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title


def _host(host: str) -> str:
    host = host.strip()
    if ":" in host:
        try:
            ipaddress.IPv6Address(host)
        except ValueError:
            raise ValueError("give the name or address alone, and the port in its own key") from None
    elif not host.replace(".", "").replace("-", "").replace("_", "").isalnum():
        raise ValueError("this is no host name or address")
    return host


def _scheduler(address: str) -> str:
    parts = urlsplit(address.strip())
    if parts.scheme != "tls" or not parts.hostname or not parts.port:
        raise ValueError("write the scheduler as tls://HOST:PORT; images never travel unencrypted")
    return f"tls://{parts.netloc}"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    if any(character < " " for character in str(path)):
        raise ValueError("write a Windows path in 'single quotes', or with forward slashes")
    return Path((info.context or {}).get("folder", "."), path.expanduser())


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


AETitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
Point = Annotated[OperatingPoint, BeforeValidator(operating_point)]
Count = Annotated[int, Field(ge=1)]
LocalPath = Annotated[Path, AfterValidator(_beside_config)]
ExistingPath = Annotated[LocalPath, AfterValidator(_existing)]
Network = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_network(text.strip(), strict=False)))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        for key, value in values.items() if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                similar = difflib.get_close_matches(key.lower(), cls.model_fields, n=1)
                hint = f'did you mean "{similar[0]}"?' if similar else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f'unknown key "{key}": {hint}')
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"{key} cannot be true or false")
        return values


class NodeSettings(Section):
    ae_title: AETitle = "MAMMOCAD"
    host: Host = "127.0.0.1"
    port: Port = 11112
    data_dir: LocalPath = Path("data")
    quiet_seconds: Positive = 150
    timeout_seconds: Positive = 60
    longest_retry_seconds: Positive = 120
    undeliverable_after_days: Positive = 3
    keep_days: Positive = 14
    keep_audit_days: Positive = 730
    keep_record_days: Annotated[float, Field(ge=0, le=1e6)] = 3650
    min_free_mb: Annotated[int, Field(ge=0)] = 1024
    max_associations: Count = 32
    max_images_per_study: Count = 100
    log_format: Literal["text", "json"] = "text"


class AnalysisSettings(Section):
    device: Annotated[str, Field(pattern=DEVICE_PATTERN)] = "auto"
    operating_point: Point = DEFAULT_POINT
    device_points: dict[str, Point] = {}
    models: ExistingPath | None = None
    workers: Count | None = None
    time_limit_seconds: Positive = 120
    attempts: Count = 3
    cluster: Annotated[str, AfterValidator(_scheduler)] | None = None
    cluster_certificate: ExistingPath | None = None
    cluster_private_key: ExistingPath | None = None
    cluster_trusted: ExistingPath | None = None

    def point_for(self, device: str) -> OperatingPoint:
        return self.device_points.get(device, self.operating_point)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.cluster and not (self.cluster_certificate and self.cluster_private_key and self.cluster_trusted):
            raise ValueError("a cluster needs cluster_certificate, cluster_private_key and cluster_trusted")
        return self


class TlsSettings(Section):
    certificate: ExistingPath
    private_key: ExistingPath
    trusted: ExistingPath
    port: Port | None = None


class WebSettings(Section):
    host: Host = "127.0.0.1"
    port: Port = 8080
    certificate: ExistingPath | None = None
    private_key: ExistingPath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.certificate) != bool(self.private_key):
            raise ValueError("HTTPS needs both certificate and private_key")
        return self


class Peer(Section):
    ae_title: AETitle
    host: Host
    port: Port | None = None
    outputs: tuple[Output, ...] = DEFAULT_OUTPUTS
    accept_from: tuple[Network, ...] | None = None
    reply_to: tuple[AETitle, ...] = ()
    optional_marks: bool = False
    max_study_age_days: Annotated[int, Field(ge=0)] | None = None
    tls: bool = False
    storage_commitment: bool = False
    catch_up_days: Annotated[int, Field(ge=1, le=365)] | None = None
    catch_up_minutes: Positive = 5
    catch_up_method: Literal["move", "get"] = "move"
    token: Annotated[SecretStr, Field(min_length=16)] | None = None
    stow_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    stow_authorization: SecretStr | None = None

    @property
    def can_receive(self) -> bool:
        return bool(self.port or self.stow_url)

    def renamed(self, old: str, new: str) -> "Peer":
        """With the new title wherever it has the old."""
        titles = [new if title == old else title for title in (self.ae_title, *self.reply_to)]
        return self.model_copy(update={"ae_title": titles[0], "reply_to": tuple(titles[1:])})

    def kinds_from(self, sender: "Peer") -> list[Kind]:
        """What this peer gets for a study from the sender. Where both list outputs, it gets those in both."""
        stated = [peer.outputs for peer in (self, sender) if "outputs" in peer.model_fields_set] or [self.outputs]
        shared = [output for output in dict.fromkeys(stated[0]) if output in stated[-1]]
        return ["cad_sr_optional" if each == "cad_sr" and self.optional_marks else each for each in shared]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outputs and not self.reply_to and not self.can_receive:
            raise PeerMistake(
                "port", f"{self.ae_title} needs a port for its results, or stow_url, reply_to or outputs = []"
            )
        if self.storage_commitment and self.stow_url:
            raise PeerMistake("storage_commitment", "storage_commitment cannot be combined with stow_url")
        if self.catch_up_days and not self.port:
            raise PeerMistake("port", f"{self.ae_title} needs a port for catch_up_days, on which the node can query it")
        return self


class Config(Section):
    node: NodeSettings = Field(default_factory=dict)  # type: ignore[assignment]
    analysis: AnalysisSettings = AnalysisSettings()
    web: WebSettings = WebSettings()
    tls: TlsSettings | None = None
    peers: tuple[Peer, ...] = ()

    def peer(self, ae_title: str) -> Peer | None:
        return next((peer for peer in self.peers if peer.ae_title == ae_title.strip()), None)

    @property
    def receivers(self) -> list[str]:
        return [peer.ae_title for peer in self.peers if peer.can_receive]

    def destinations(self, sender: Peer) -> list[Peer]:
        return [peer for peer in self.peers if peer.ae_title in (sender.reply_to or [sender.ae_title])]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for peer in self.peers:
            if self.peer(peer.ae_title) is not peer:
                raise PeerMistake("ae_title", f"two peers have the ae_title {peer.ae_title}")
            if peer.token and sum(other.token == peer.token for other in self.peers) > 1:
                raise ValueError(f"{peer.ae_title} shares its token with another peer")
            if peer.tls and not self.tls:
                raise PeerMistake("tls", f"{peer.ae_title} has tls = true, which needs a [tls] section")
            for title in peer.reply_to:
                if not ((target := self.peer(title)) and target.can_receive):
                    raise PeerMistake(
                        "reply_to", f"reply_to of {peer.ae_title} names {title}, which is no peer with a port"
                    )
        return self


def load_config(path: Path) -> Config:
    return parse_config(read_config_text(path), path)


def read_config_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise UserError(f"there is no {path}: write one with `dicomnode init`, or name one with --config") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8: save it with that encoding") from error


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = ". Write a Windows path in 'single quotes'" if "\\" in text else ""
        raise UserError(f"{path} is not valid TOML: {error}{hint}") from error


def parse_config(text: str, path: Path) -> Config:
    overrides = _apply_environment(values := parse_toml(text, path))
    try:
        return Config.model_validate(values, context={"folder": path.resolve().parent})
    except ValidationError as error:
        source = f"{path} with {', '.join(overrides)}" if overrides else path
        raise UserError(f"{source}: {describe_errors(error)}") from error


def describe_errors(error: ValidationError) -> str:
    return "; ".join(map(_describe, error.errors()))


def peer_keys_at_fault(error: BaseException | None) -> set[str]:
    """From the cause of the UserError that refused a config."""
    problems = error.errors() if isinstance(error, ValidationError) else []
    keys = {str(each["loc"][2]) for each in problems if each["loc"][:1] == ("peers",) and len(each["loc"]) > 2}
    causes = (each.get("ctx", {}).get("error") for each in problems)
    return keys | {cause.key for cause in causes if isinstance(cause, PeerMistake)}


def _apply_environment(values: dict[str, Any]) -> list[str]:
    names = [name for name in os.environ if name.startswith(ENVIRONMENT_PREFIX) and "__" in name]
    for name in names:
        section, key = name.removeprefix(ENVIRONMENT_PREFIX).lower().split("__", 1)
        if section == "peers" or not isinstance(values.setdefault(section, {}), dict):
            raise UserError(f"{name}: only keys of [node], [analysis], [web] and [tls] can be set in the environment")
        values[section][key] = os.environ[name]
    return names


def _describe(error: ErrorDetails) -> str:
    place = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in error["loc"])
    is_secret = {"token", "stow_authorization"}.intersection(error["loc"])
    value = "" if is_secret or isinstance(error["input"], dict) else f" = {error['input']!r}"
    message = error["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    return f"{place}{value}: {message}" if place else message
