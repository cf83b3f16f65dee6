"""The OHIF viewer in front of Orthanc, and what it shows. `make ohif` fetches the viewer."""

import base64
import json
import os
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import requests
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from tests.harness.browser import Browser
from tests.harness.programs import missing, wait_for

DIST = Path(os.environ.get("OHIF_DIST", Path(__file__).parents[2] / "build/ohif/dist"))
_CONFIG = {
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "by-series",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": name,
            "configuration": {
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": name == "by-series",
                "omitQuotationForMultipartRequest": True,
            },
        }
        for name in ("by-series", "by-study")
    ],
}
_DISPLAY_SETS = "(window.services?.displaySetService.activeDisplaySets ?? [])"
_VIEWPORT = """
    const id = services.viewportGridService.getActiveViewportId();
    const viewport = services.cornerstoneViewportService.getCornerstoneViewport(id);
    const imageId = viewport?.viewportStatus == 'rendered' && viewport.getCornerstoneImage()?.imageId;
    if (!imageId) return null;
"""
_ANNOTATIONS = """
    const origin = viewport.element.getBoundingClientRect();
    const numbers = (element, ...names) => names.map(name => Number(element.getAttribute(name)));
    return {
        labels: [...viewport.element.querySelectorAll('.svg-layer text')].map(text => {
            const box = text.getBoundingClientRect();
            const corners = [box.left - origin.x, box.top - origin.y, box.right - origin.x, box.bottom - origin.y];
            return [text.textContent, corners];
        }),
        lines: [...viewport.element.querySelectorAll('.svg-layer line')].map(l => numbers(l, 'x1', 'y1', 'x2', 'y2')),
        outlines: [...viewport.element.querySelectorAll('.svg-layer > polyline')].map(
            line => [...line.points].map(point => [point.x, point.y])),
    };
"""


class Viewer(Browser):
    """Positions on the screen count from the top-left corner of the active viewport."""

    def __init__(self, folder, url):
        super().__init__(folder, (1300, 1000), webgl=True)
        self.url = url
        skip_tour = "localStorage.setItem('shownTours', '[\"basicViewerTour\"]')"
        self.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": skip_tour})

    def open_study(self, instances):
        """With OHIF's usual loading, unless views share a series: then with the setting that the manual asks for."""
        source = "by-series" if len({each.SeriesInstanceUID for each in instances}) == len(instances) else "by-study"
        self.get(f"{self.url}/viewer/{source}?StudyInstanceUIDs={instances[0].StudyInstanceUID}")
        wait_for(lambda: self.execute_script(f"return {_DISPLAY_SETS}.length") == len(instances))
        wait_for(lambda: self.find_elements(By.CSS_SELECTOR, ".cornerstone-canvas"))

    def open(self, instance):
        """Double-click it in the study's list."""
        script = f"return {_DISPLAY_SETS}.find(set => set.instances[0].SOPInstanceUID == arguments[0])"
        key = self.execute_script(f"{script}.displaySetInstanceUID", instance.SOPInstanceUID)
        thumbnail = wait_for(lambda: self.find_elements(By.ID, f"thumbnail-{key}"))[0]
        ActionChains(self, duration=0).scroll_to_element(thumbnail).double_click(thumbnail).perform()

    def show(self, image):
        self.open(image)
        wait_for(lambda: self.image_uid() == image.SOPInstanceUID)

    def question(self):
        """The Yes of OHIF's question whether to load a result, which it asks once it has read that result."""
        return wait_for(lambda: self.find_elements(By.CSS_SELECTOR, "[data-cy=yes-hydrate-btn]"))[0]

    def load(self):
        self.question().click()
        wait_for(lambda: not self.find_elements(By.CSS_SELECTOR, "[data-cy^=ModalityLoadBadge]") and self.image_uid())

    def image_uid(self):
        return self._ask("return cornerstone.metaData.get('instance', imageId).SOPInstanceUID")

    def on_screen(self, points):
        """Where the image's own (column, row) are drawn."""
        script = """
            const {imageData} = viewport.getImageData();
            return arguments[0].map(([x, y]) => viewport.worldToCanvas(imageData.indexToWorld([x - 0.5, y - 0.5, 0])));
        """
        return np.array(wait_for(lambda: self._ask(script, np.asarray(points).tolist())))

    def pixels(self):
        address = wait_for(lambda: self._ask("return viewport.canvas.toDataURL()"))
        return cv2.imdecode(np.frombuffer(base64.b64decode(address.split(",")[1]), np.uint8), cv2.IMREAD_COLOR)

    def annotations(self):
        return wait_for(lambda: self._ask(_ANNOTATIONS))

    def _ask(self, script, *arguments):
        return self.execute_script(_VIEWPORT + script, *arguments)


class _Site(SimpleHTTPRequestHandler):
    """The viewer's files and Orthanc's DICOMweb under one origin."""

    def do_GET(self):
        with suppress(ConnectionError):  # the browser has left the page
            if self.path.startswith("/dicom-web/"):
                headers = {name: self.headers[name] for name in ("Accept", "Host")}
                answer = requests.get(self.server.archive + self.path, headers=headers, timeout=60)
                self._answer(answer.status_code, answer.headers.get("Content-Type", ""), answer.content)
            elif self.path == "/app-config.js":
                self._answer(200, "text/javascript", f"window.config = {json.dumps(_CONFIG)}".encode())
            else:
                self.path = "/index.html" if self.path.startswith("/viewer") else self.path
                super().do_GET()

    def _answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def site(orthanc):
    if not DIST.is_dir():
        missing("OHIF")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Site, directory=DIST)) as server:
        server.archive = orthanc.url
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
