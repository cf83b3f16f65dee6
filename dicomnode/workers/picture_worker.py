"""The process that decodes pixels for the console. It runs no network, and never waits behind an analysis."""

import io
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import cv2
import imagecodecs
import numpy as np

from dicomnode.errors import NotAnalysable
from dicomnode.findings import Spacing
from dicomnode.reading.dicom_view import DicomExam
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.pictures import hung_views
from dicomnode.workers.failures import TaskFailed
from dicomnode.workers.process import Process
from dicomnode.workers.template import Template

T = TypeVar("T")
TILE = 512
_IMAGES_HELD = 8
_IDLE_SECONDS = 900
_SECONDS_FOR_A_TASK = 60
_OVERVIEW_SIDE = 1400


class PictureWorker:
    """It runs only while somebody uses the console."""

    def __init__(self, template: Template) -> None:
        self._template, self._process, self._turn, self._used_at = template, Process(), threading.Lock(), 0.0

    def run(self, task: Callable[..., T], *arguments: Any) -> T:
        with self._turn:
            self._used_at = time.monotonic()
            try:
                if not self._process.pid:
                    self._template.copy_to(self._process)
                return self._process.run(task, *arguments, seconds=_SECONDS_FOR_A_TASK)
            except TaskFailed as error:
                raise NotAnalysable(error.reason) from error

    def stop_if_idle(self) -> None:
        with self._turn:
            if time.monotonic() - self._used_at > _IDLE_SECONDS:
                self.stop()

    def stop(self) -> None:
        self._process.stop()


def tile(path: Path, spacing: Spacing, level: int, column: int, row: int) -> bytes:
    """A square of the upright image, halved `level` times: 16-bit values, little-endian, in zlib's format."""
    side, square = TILE << level, np.zeros((TILE, TILE), "<u2")
    part = _decoded(path, spacing)[row * side : (row + 1) * side, column * side : (column + 1) * side]
    if min(part.shape) >> level:
        part = cv2.resize(part, None, fx=0.5**level, fy=0.5**level, interpolation=cv2.INTER_AREA)
        square[: part.shape[0], : part.shape[1]] = part
    return bytes(imagecodecs.deflate_encode(square.tobytes(), level=1))


def overview(exam: DicomExam) -> bytes:
    picture = hung_views(exam)
    picture.thumbnail((_OVERVIEW_SIDE, 4 * _OVERVIEW_SIDE))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    return jpeg.getvalue()


@lru_cache(_IMAGES_HELD)
def _decoded(path: Path, spacing: Spacing) -> np.ndarray:
    pixels = read_mammogram(path, stated_spacing=spacing).pixels
    return cv2.multiply(pixels, 0xFFFF / (float(pixels.max()) or 1), dtype=cv2.CV_16U)
