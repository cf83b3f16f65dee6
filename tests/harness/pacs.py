"""A mock PACS that can misbehave, and a real Orthanc."""

import io
import json
from contextlib import contextmanager
from pathlib import Path

import pydicom
import requests

from dicomnode.demo.pacs import StandInPacs
from tests.harness.ports import free_port
from tests.harness.programs import missing, server, wait_for

ROUTING_SCRIPT = Path(__file__).parents[2] / "deploy/route-to-dicomnode.lua"


class MockPacs(StandInPacs):
    def __init__(self, port=None, **options):
        self.misbehave = None  # given the event, returns a status, or None to store
        super().__init__(port or free_port(), **options)

    def store(self, event):
        status = self.misbehave and self.misbehave(event)
        return super().store(event) if status is None else status

    def of(self, image):
        return [result for result in self.received if result.StudyInstanceUID == image.StudyInstanceUID]

    def await_results(self, image, count):
        return wait_for(lambda: len(found := self.of(image)) >= count and found)


def with_dicomweb(**options):
    """Settings for Orthanc."""
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not plugin.exists():
        missing("Orthanc's DICOMweb plugin")
    return {"Plugins": [str(plugin)], "DicomWeb": {"Enable": True, **options}}


class Orthanc:
    def __init__(self, folder):
        self.folder, self.port, self.web_port = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.web_port}"

    @contextmanager
    def running(self, **settings):
        """It is killed at the end, and may be run again on the same data."""
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = {
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": self.web_port,
            "StorageDirectory": str(self.folder / "storage"),
            "IndexDirectory": str(self.folder / "storage"),
            **settings,
        }
        (self.folder / "orthanc.json").write_text(json.dumps(settings))
        with (
            (self.folder / "log").open("w") as log,
            server("Orthanc", self.folder / "orthanc.json", port=self.web_port, log=log) as self.process,
        ):
            yield self

    def log(self):
        return (self.folder / "log").read_text()

    def post(self, path, **options):
        response = requests.post(f"{self.url}/{path}", timeout=60, **options)
        assert response.ok, response.text
        return response.json()

    def get(self, path):
        return requests.get(f"{self.url}/{path}", timeout=60)

    def upload(self, images):
        for image in images:
            image.save_as(buffer := io.BytesIO(), enforce_file_format=True)
            stored = self.post("instances", data=buffer.getvalue())
        return stored["ParentStudy"]

    def instances(self, study_id):
        ids = [instance["ID"] for instance in self.get(f"studies/{study_id}/instances").json()]
        return [pydicom.dcmread(io.BytesIO(self.get(f"instances/{each}/file").content)) for each in ids]
