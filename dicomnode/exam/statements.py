"""What a reader must be told about an exam, in every report and picture."""

from collections.abc import Iterable

from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.density import COMPOSITIONS
from dicomnode.exam.assembly import Exam
from dicomnode.exam.quality import faults
from dicomnode.exam.scores import scores
from dicomnode.exam.views import View
from dicomnode.findings import Concept

_CLEAN = Concept("111241", "DCM", "All algorithms succeeded; without findings")
_MARKED = Concept("111242", "DCM", "All algorithms succeeded; with findings")
_PARTLY_CLEAN = Concept("111243", "DCM", "Not all algorithms succeeded; without findings")
_PARTLY_MARKED = Concept("111244", "DCM", "Not all algorithms succeeded; with findings")
_NOTHING = Concept("111245", "DCM", "No algorithms succeeded; without findings")
_UNMEASURED = {"processing": "For Processing", "synthetic": "synthetic 2D"}


def statements(exam: Exam) -> list[str]:
    return [*gaps(exam), *remarks(exam)]


def gaps(exam: Exam) -> list[str]:
    """What the exam lacks. These come first."""
    lines = [f"MISSING VIEWS: {', '.join(exam.missing_views)}."] if exam.missing_views else []
    if count := exam.elsewhere.under_other_patients:
        lines.append(f"PARTIAL: this report lacks {_counted(count, 'image')} of the study, sent under another patient.")
    if count := exam.elsewhere.purged:
        lines.append(f"PARTIAL: this report lacks {_counted(count, 'image')} that an earlier report covered.")
    lines += [f"NOT ANALYSED: {view.name} ({view.reason})." for view in exam.not_analysed]
    for search in exam.searches:
        for view in (view for view in exam.analysed if not view.was_searched_by(search.name)):
            lines.append(f"NOT ANALYSED for {search.subject}: {view.name} ({why_not_searched(view, search)}).")
    lines += [f"NOT SEARCHED for {search.subject}, since {reason}." for search, reason in exam.declined.items()]
    return lines + [f"REJECTED and left out: {view.name} ({view.rejection})." for view in exam.rejected]


def remarks(exam: Exam) -> list[str]:
    """What was found, and how far it can be trusted."""
    lines = []
    if searched := [view.name for view in exam.views if any(view.was_searched_by(each.name) for each in exam.searches)]:
        marks, found = exam.marks(), "No candidate marks"
        if marks:
            lesions = _counted(len({mark.number for mark in marks}), "candidate lesion")
            found = f"{lesions}, with {_counted(len(marks), 'mark')},"
        lines.append(
            f"{found} at the {exam.operating_point} operating point in the views analysed: {', '.join(searched)}."
        )
    return [
        *lines,
        *_whole_reading(exam),
        *sorted(set(filter(None, map(caveat, exam.analysed)))),
        notice(exam.searches),
    ]


def _whole_reading(exam: Exam) -> list[str]:
    lines, found = [], scores(exam)
    if found.exam is not None:
        sides = ", ".join(f"{side} {score:.0f}" for side in "RL" if (score := found.breasts[side]) is not None)
        sides = sides and f" ({sides})"
        lines.append(f"Exam {found.words}{sides}: a rank from 0 to 100, not a probability of cancer.")
    elif exam.analysed:
        lines.append("No exam score, since the exam was not searched whole.")
    if exam.density:
        lines.append(f"Breast composition {exam.density}: {COMPOSITIONS[exam.density].meaning.lower()}.")
    if measured := [view for view in exam.views if view.positioning]:
        broken = [f"{view.name} {', '.join(own)}" for view in measured if (own := faults(exam, view))]
        lines.append(f"Positioning: {'; '.join(broken) or 'no fault measured'}.")
    return lines


def measurements(exam: Exam) -> list[str]:
    """For the reports, which have room for them."""
    lines = []
    for view, own in ((view, view.positioning) for view in exam.views if view.positioning):
        muscle = (
            f", muscle {own.muscle_length_mm:.0f} mm long at {own.muscle_angle_degrees:.0f} degrees"
            if own.muscle_length_mm
            else ""
        )
        lines.append(f"{view.name}: posterior nipple line {own.nipple_line_mm:.0f} mm{muscle}.")
    return lines


def why_not_searched(view: View, search: Analysis) -> str | None:
    if not view.is_analysed:
        return view.reason
    return view.outcomes[search.name].reason if search.name in view.outcomes else "that search did not run"


def caveat(view: View) -> str | None:
    return f"Accuracy on {_UNMEASURED[view.kind]} images is unmeasured." if view.kind in _UNMEASURED else None


def notice(searches: Iterable[Analysis]) -> str:
    left = "Calcifications were not searched for, nor was tomosynthesis."
    if any(search.name == "calcifications" for search in searches):
        left = "Tomosynthesis was not searched."
    return f"For research use only. Not a medical device. {left} Certainty is not a probability of cancer."


def summary_code(exam: Exam, with_findings: bool) -> Concept:
    """Workstations show the first code as a clean exam, so it also needs all four views, and every search."""
    if not exam.findings:
        return _NOTHING
    if with_findings:
        return _MARKED if exam.is_searched_whole else _PARTLY_MARKED
    return _CLEAN if exam.is_whole and not exam.declined else _PARTLY_CLEAN


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
