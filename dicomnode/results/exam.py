"""What results are made from: a study's views, their findings, and the marks among those."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from dicomnode.exam.pairing import pair
from dicomnode.findings import Candidate, Findings, OperatingPoint
from dicomnode.kinds import Kind
from dicomnode.reading import triage
from dicomnode.reading.attributes import text
from dicomnode.reading.clean_header import unpack
from dicomnode.reading.geometry import Geometry
from dicomnode.reading.views import view_name

NOTICE = (
    "For research use only. Not a medical device. Calcifications were not searched for, nor was tomosynthesis. "
    "Certainty is not a probability of cancer."
)
_SUMMARIES = {
    (True, False): Code("111241", "DCM", "All algorithms succeeded; without findings"),
    (True, True): Code("111242", "DCM", "All algorithms succeeded; with findings"),
    (False, False): Code("111243", "DCM", "Not all algorithms succeeded; without findings"),
    (False, True): Code("111244", "DCM", "Not all algorithms succeeded; with findings"),
}
_STATE_WIDE = ("SOPClassUID", "PhotometricInterpretation", "RescaleSlope", "RescaleIntercept", "ModalityLUTSequence")
_NONE_SUCCEEDED = Code("111245", "DCM", "No algorithms succeeded; without findings")


@dataclass(eq=False)
class View:
    packed_header: bytes
    path: Path | None
    findings: Findings | None
    reason: str | None = None  # why there are no findings

    @cached_property
    def header(self) -> Dataset:
        return unpack(self.packed_header)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.header)

    @property
    def name(self) -> str:
        return view_name(self.header.ImageLaterality, self.header.ViewPosition)

    @property
    def caveat(self) -> str | None:
        if self.header.SOPClassUID == triage.FOR_PROCESSING:
            return "Accuracy on For Processing images is unmeasured."
        return "Accuracy on synthetic 2D images is unmeasured." if triage.is_synthetic(self.header) else None


@dataclass(eq=False)
class Mark:
    view: View
    number: int  # within its view, as in the SEG
    candidate: Candidate
    partner: "Mark | None" = None  # the same lesion in the breast's other view

    @property
    def label(self) -> str:
        return f"Candidate {self.number}"

    @property
    def percent(self) -> str:
        """Never rounded to nothing or to everything."""
        return f"{min(max(self.candidate.certainty, 0.01), 0.99):.0%}"

    @property
    def caption(self) -> str:
        return f"{self.number}: {self.percent}, {self.candidate.long_axis_mm:.0f} mm"

    @property
    def tracking_id(self) -> str:
        return " and ".join(f"{mark.view.name} candidate {mark.number}" for mark in self._lesion())

    @property
    def tracking_uid(self) -> uid.UID:
        """Stays the same in a later report on the same images."""
        return uid.generate_uid(
            entropy_srcs=[f"{mark.view.header.SOPInstanceUID} {mark.candidate.centre}" for mark in self._lesion()]
        )

    def _lesion(self) -> list["Mark"]:
        return sorted(filter(None, (self, self.partner)), key=lambda mark: mark.view.name)


@dataclass(frozen=True)
class Predecessor:
    sop_class: str
    sop_uid: str


@dataclass
class Exam:
    views: list[View]
    operating_point: OperatingPoint
    model_version: str
    predecessors: list[Predecessor] = field(default_factory=list)

    @property
    def analysed(self) -> list[View]:
        return [view for view in self.views if view.findings]

    @property
    def not_analysed(self) -> list[View]:
        return [view for view in self.views if not view.findings]

    @cached_property
    def candidates(self) -> list[Mark]:
        """All that any operating point marks. Pairs join the first CC and the first MLO view of a breast."""
        marks = {
            view: [Mark(view, number, each) for number, each in enumerate(view.findings.marks("candidates"), 1)]
            for view in self.views
            if view.findings
        }
        first = {view.name: view for view in reversed(self.analysed)}
        for cc, mlo in ((first.get(f"{side} CC"), first.get(f"{side} MLO")) for side in "RL"):
            if cc and cc.findings and mlo and mlo.findings:
                shown = (each.only(self.operating_point) for each in (cc.findings, mlo.findings))
                for in_cc, in_mlo in pair(*shown):
                    marks[cc][in_cc].partner, marks[mlo][in_mlo].partner = marks[mlo][in_mlo], marks[cc][in_cc]
        return [mark for own in marks.values() for mark in own]

    def marks(self, view: View | None = None) -> list[Mark]:
        return [
            mark
            for mark in self.candidates
            if mark.candidate.is_marked_at(self.operating_point) and view in (None, mark.view)
        ]

    def parts(self, kind: Kind) -> int:
        """How many objects of this kind the exam gets."""
        if kind == "gsps":
            return len(self.greyscale_groups())
        return len(self.analysed) if kind == "seg" else 1

    def greyscale_groups(self) -> list[list[View]]:
        """One presentation state serves all views, unless they differ in something that it can say only once."""
        groups: dict[str, list[View]] = {}
        for view in self.analysed:
            groups.setdefault(repr([text(view.header, keyword) for keyword in _STATE_WIDE]), []).append(view)
        return list(groups.values())

    def summary_code(self, with_findings: bool) -> Code:
        return _SUMMARIES[not self.not_analysed, with_findings] if self.analysed else _NONE_SUCCEEDED

    def statements(self) -> list[str]:
        """What a reader must know, gaps first."""
        lines = [f"NOT ANALYSED: {view.name} ({view.reason})." for view in self.not_analysed]
        if self.analysed:
            count = len(self.marks())
            lines.append(
                f"{count or 'No'} candidate mark{'' if count == 1 else 's'} at the {self.operating_point} operating "
                f"point in the views analysed: {', '.join(view.name for view in self.analysed)}."
            )
        return [*lines, *sorted({view.caveat for view in self.analysed if view.caveat}), NOTICE]
