"""A view of an exam, with the header and the file that its results refer to."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydicom import Dataset

from dicomnode.exam.assembly import Exam
from dicomnode.exam.marks import Mark
from dicomnode.exam.views import View
from dicomnode.reading.clean_header import unpack
from dicomnode.reading.geometry import Geometry


@dataclass(eq=False, kw_only=True)
class DicomView(View):
    packed_header: bytes
    path: Path | None
    image_id: int = 0  # its row, if it is in a ledger

    @cached_property
    def header(self) -> Dataset:
        return unpack(self.packed_header)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.header)


DicomExam = Exam[DicomView]
DicomMark = Mark[DicomView]
