"""Building throwaway results, so that highdicom has loaded its tables before the first study."""

from pydicom import uid

from dicomnode.findings import Findings
from dicomnode.kinds import DEFAULT_OUTPUTS
from dicomnode.reading.clean_header import clean_header, pack
from dicomnode.reading.triage import FOR_PRESENTATION
from dicomnode.results.build import build
from dicomnode.results.exam import Exam, View
from dicomnode.results.instance import dataset


def warm_up_builders() -> None:
    header = dataset(
        SOPClassUID=FOR_PRESENTATION, SOPInstanceUID="1.2", StudyInstanceUID="1.3", Rows=8, Columns=8, PixelSpacing=0.2
    )
    findings = Findings(
        breast=[(0, 0), (1, 0), (0, 1)], muscle=None, chest_wall_on_left=True, candidates=[], model_version="none"
    )
    exam = Exam([View(pack(clean_header(header)), None, findings)], "balanced", "none")
    for kind in DEFAULT_OUTPUTS:
        build(kind, exam, uid.generate_uid())
