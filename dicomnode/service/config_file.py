"""The config of a running node. Its peers follow the file, and the rest stays as it was at the start."""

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
        self._config = load_config(path)

    def current(self) -> Config:
        """Looks at the file each time, so that nothing is sent under settings that have just been changed."""
        with self._reading:
            if (stamp := self._stamp_now()) != self._stamp:
                self._stamp = stamp
                try:
                    self._config = self._with_new_peers()
                except UserError as error:
                    log.error("keeping the peers as they were: %s", error)
            return self._config

    def _with_new_peers(self) -> Config:
        peers = load_config(self.path).peers
        if any(peer.tls for peer in peers) and not self._config.tls:
            raise UserError("a new [tls] section needs a restart")
        return self._config.model_copy(update={"peers": peers})

    def _stamp_now(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None
