"""The config of a running node. Its peers and operating points follow the file, and the rest stays as it began."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from dicomnode.config import Config, load_config
from dicomnode.errors import UserError

log = logging.getLogger(__name__)


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._reading = threading.Lock()
        self._stamp = self._stamp_now()
        self._config = self.as_written = load_config(path)
        self.problem: str | None = None  # why the file is being ignored

    def current(self) -> Config:
        """Looks at the file each time, so that nothing is sent under settings that have just been changed."""
        with self._reading:
            if (stamp := self._stamp_now()) != self._stamp:
                self._stamp, self.problem = stamp, None
                try:
                    self._follow(load_config(self.path))
                except UserError as error:
                    self.problem = str(error)
                    log.error("keeping the peers as they were: %s", error)
            return self._config

    def _follow(self, written: Config) -> None:
        if any(peer.tls for peer in written.peers) and not self._config.tls:
            raise UserError("a new [tls] section needs a restart")
        points = {key: getattr(written.analysis, key) for key in ("operating_point", "device_points")}
        analysis = self._config.analysis.model_copy(update=points)
        self._config = self._config.model_copy(update={"peers": written.peers, "analysis": analysis})
        self.as_written = written

    def _stamp_now(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None
