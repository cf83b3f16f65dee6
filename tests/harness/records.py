"""Made-up records of exams, as many as a test needs."""

import time
from datetime import date

from dicomnode.ledger import drift
from dicomnode.ledger.schema import ExamRecord


def add_records(ledger, varying, day=None, **fixed):
    """One for each dictionary in `varying`."""
    usual = {
        **{"study_uid": "1.2", "patient_key": "p", "origin": "routine", "received_at": time.time(), "device": "A"},
        **dict.fromkeys(("day", "study_date"), f"{day or date.today():%Y%m%d}"),
        **{"exam_score": 30, "score_is_partial": False, "density": "b", "marks": 1, "highest_certainty": 0.5},
        **{"views": 4, "views_analysed": 4, "views_with_positioning_faults": 0, "findings": []},
        **dict.fromkeys(("missing_views", "views_not_analysed", "positioning_faults"), ""),
        **{"operating_point": "screening", "model_version": "models-1"},
    }
    with ledger.write() as session, session.no_autoflush:
        for values in varying:
            session.add(record := ExamRecord(**usual | fixed | values))
            drift.tally(session, record, 1)
