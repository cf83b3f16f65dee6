"""What a reader must be told about an exam, in every report and picture."""

from collections.abc import Iterable

from dicomnode.analyses.analysis import Analysis
from dicomnode.exam.assembly import Exam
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
    return [*lines, *sorted(set(filter(None, map(caveat, exam.analysed)))), notice(exam.searches)]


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
    """Workstations show the first code as a clean exam, so it also needs all four standard views."""
    if not exam.findings:
        return _NOTHING
    if with_findings:
        return _MARKED if exam.is_searched_whole else _PARTLY_MARKED
    return _CLEAN if exam.is_whole else _PARTLY_CLEAN


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
