"""A view of an exam, with the header and the file that its results refer to."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mode

from pydicom import Dataset

from dicomnode.exam.assembly import Exam
from dicomnode.exam.choosing import choose
from dicomnode.exam.marks import Mark
from dicomnode.exam.views import View
from dicomnode.reading.attributes import text
from dicomnode.reading.clean_header import DEVICE, unpack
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

    @property
    def device(self) -> str:
        return " ".join(filter(None, (text(self.header, keyword) for keyword in DEVICE))) or "unknown"

    @property
    def hangs_mirrored(self) -> bool:
        """Whether its upright image has the chest wall on the wrong side, as one with no orientation may."""
        return self.header.ImageLaterality == ("R" if self.anatomy.chest_wall_on_left else "L")


def device_of(views: Iterable[DicomView]) -> str:
    """The mammography device that took most of those that count."""
    return mode([view.device for view in choose(views).counted] or ["unknown"])


DicomExam = Exam[DicomView]
DicomMark = Mark[DicomView]
