"""Building throwaway results, so that highdicom has loaded its tables before the first study."""

from functools import cache

from pydicom import uid

from dicomnode.analyses.anatomy.analysis import Anatomy
from dicomnode.exam.assembly import assemble
from dicomnode.kinds import DEFAULT_OUTPUTS
from dicomnode.reading.clean_header import clean_header, pack
from dicomnode.reading.dicom_view import DicomView
from dicomnode.reading.triage import FOR_PRESENTATION
from dicomnode.results.build import build
from dicomnode.results.elements import dataset


@cache
def warm_up_builders() -> None:
    header = dataset(
        SOPClassUID=FOR_PRESENTATION, SOPInstanceUID="1.2", StudyInstanceUID="1.3", Rows=8, Columns=8, PixelSpacing=0.2
    )
    outcomes = {"anatomy": Anatomy([(0, 0), (1, 0), (0, 1)], None, True).as_outcome()}
    packed = pack(clean_header(header))
    view = DicomView(uid="1.2", laterality="", projection="", outcomes=outcomes, packed_header=packed, path=None)
    exam = assemble([view], "balanced")
    for kind in DEFAULT_OUTPUTS:
        build(kind, exam, uid.generate_uid())
