"""A real `dicomnode serve` process."""

import os
import subprocess
from contextlib import suppress
from functools import cached_property

import psutil
import requests
import tomlkit
from sqlalchemy import select

from dicomnode.ledger import credentials, queries
from dicomnode.ledger.database import Ledger
from dicomnode.ledger.schema import Image, Result, Study
from tests.harness import scu
from tests.harness.ports import free_port
from tests.harness.programs import DICOMNODE, wait_for


def peer(port=None, title="PACS", **settings):
    return {"ae_title": title, "host": "127.0.0.1", **({"port": port} if port else {}), **settings}


class Node:
    def __init__(self, folder, peers, node=None, analysis=None, web=None, **sections):
        self.folder, self.config = folder, folder / "config.toml"
        self.port, self.web_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.web_port}"
        self.process, self.environment = None, {}
        self.settings = {
            "node": {
                "port": self.port,
                "quiet_seconds": 1,
                "longest_retry_seconds": 1,
                "min_free_mb": 1,
                **(node or {}),
            },
            "analysis": {"workers": 1, "device": "cpu", **(analysis or {})},
            "web": {"port": self.web_port, **(web or {})},
            **sections,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.set_peers(peers)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        print(self.log()[-6000:])

    def set_peers(self, peers):
        self.peers, draft = peers, self.folder / "draft.toml"
        draft.write_text(
            "# The admin's own note\n" + tomlkit.dumps(self.settings | ({"peers": peers} if peers else {}))
        )
        draft.replace(self.config)

    def apply_peers(self, peers):
        if peers != self.peers:
            before = self.log().count("applied the peers")
            self.set_peers(peers)
            wait_for(lambda: self.log().count("applied the peers") > before)

    def start(self, prefix=()):
        before = self.log().count("console at")
        with (self.folder / "log").open("a") as log:
            command = [*prefix, *DICOMNODE, "serve", "--config", self.config]
            self.process = psutil.Popen(
                command, stdout=log, stderr=subprocess.STDOUT, env=os.environ | self.environment
            )
        wait_for(lambda: self.process.poll() is not None or self.log().count("console at") > before, 120)
        assert self.process.poll() is None, self.log()
        return self

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def workers(self):
        """They are the template's children, or the node's own in earlier releases."""
        found = []
        for child in self.process.children():
            with suppress(psutil.Error):
                found += [child] if "spawn_main" in " ".join(child.cmdline()) else child.children()
        return found

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def send(self, images, **options):
        return scu.send(self.port, images, **options)

    @cached_property
    def ledger(self):
        return Ledger(self.folder / "data")

    @cached_property
    def token(self):
        return credentials.new_token(self.ledger, "test", "test")

    def api(self, path, method="GET", **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, f"{self.url}/api/{path}", headers=headers, timeout=60, **options)

    def studies(self, image):
        return self.api("studies", params={"q": image.StudyInstanceUID}).json()

    def details(self, image):
        return self.api(f"studies/{self.studies(image)[0]['id']}").json()

    def closing_reasons(self, image):
        events = self.details(image)["timeline"]
        return [event["detail"].removeprefix("the study: ") for event in events if event["action"] == "closed"]

    def alerts(self):
        return " ".join(self.api("status").json()["alerts"])

    def act(self, image, action):
        return self.api(f"studies/{self.studies(image)[0]['id']}/{action}", "POST").json()["message"]

    def progress(self, image):
        with self.ledger.read() as session:
            studies = session.scalars(select(Study).filter_by(study_uid=image.StudyInstanceUID))
            return {queries.progress(study) for study in studies}

    def wait_until(self, image, *progress):
        wait_for(lambda: self.progress(image) == set(progress))

    def rows(self, table, **where):
        with self.ledger.read() as session:
            return session.scalars(select(table).filter_by(**where)).all()

    def orphans(self):
        known = {row.file for table in (Image, Result) for row in self.rows(table)}
        return {path.name for path in self.ledger.files.iterdir()} - known
