"""Records outlive their studies, with what readers said of them."""

import csv
import io
from datetime import date, timedelta

import pytest
from sqlalchemy import delete, select

from dicomnode.errors import UserError
from dicomnode.ledger.schema import ExamRecord, Study, Verdict, WeeklySum
from dicomnode.results.exam_table import COLUMNS
from dicomnode.service import exam_export, records, retention
from dicomnode.service.exam_export import Selection
from dicomnode.service.feedback import Reading
from tests.harness import images, views
from tests.harness import rig as rig_module
from tests.harness.images import L_CC, L_MLO
from tests.harness.rig import CLEAR, NORMAL, filled, tiny_study

PATIENT = {"PatientName": "Secretson^Sue", "PatientID": "SECRET-ID", "AccessionNumber": "SECRET-ACC"}


def table(rig, **selection):
    return list(
        csv.DictReader(io.StringIO("".join(exam_export.export_csv(rig.ledger, Selection(**selection), "test"))))
    )


def as_reader(rig, change):
    with rig.ledger.write() as session:
        return change(Reading.of(session, rig.ledger, session.scalars(select(Study)).all()[-1]))


def review(rig, judgement="true"):
    def judge_all(reading):
        for mark in reading.exam.marks():
            reading.judge("rita", mark.identity, judgement)
        reading.check_review(reading.keys.values())
        reading.finish_review("rita", {})

    as_reader(rig, judge_all)


def test_a_record_outlives_the_purge_and_holds_no_patient_details(rig):
    study = tiny_study(**PATIENT, Manufacturer="Maker", StationName="Süd 1")
    rig.send(study)
    review(rig.run())
    [before] = table(rig)
    assert (before["accession"], before["device"], before["marks"], before["judged_true"]) == (
        "SECRET-ACC",
        "Maker Sud 1",
        "2",
        "2",
    )
    rig.purge()
    assert table(rig) == [before | {"accession": "", "patient_id": ""}]
    assert not any(b"secret" in path.read_bytes().lower() for path in rig.folder.rglob("*") if path.is_file())
    assert [len(table(rig, q=text)) for text in ("secret-acc", "SECRET-ID", study[0].StudyInstanceUID, "SECRET")] == [
        1,
        1,
        1,
        0,
    ]
    kept = exam_export.details(rig.ledger, rig.rows(ExamRecord)[0].id)
    assert [len(image["candidates"]) for image in kept["images"]] == [0, 1, 0, 1]


def test_a_purged_study_that_comes_again_keeps_its_one_record_and_delete_removes_it(rig):
    rig.send(study := tiny_study())
    review(rig.run())
    rig.purge()
    rig.send([study[L_CC]])
    rig.finish()
    assert [row["views"] for row in table(rig)] == ["4", "1"]
    rig.send(study)
    rig.finish()
    assert [(row["views"], row["reviewed"], row["judged_true"]) for row in table(rig)] == [("4", "True", "2")]
    assert {each.count for each in rig.rows(WeeklySum)} == {1}
    rig.act("delete")
    assert table(rig) == rig.rows(Verdict) == rig.rows(WeeklySum) == []


def test_uploading_a_part_of_a_purged_upload_leaves_its_verdicts(rig):
    rig.send(study := tiny_study(), "an admin")
    review(rig.run())
    rig.purge()
    rig.send(study[:1], "an admin")
    assert [(row["origin"], row["judged_true"]) for row in table(rig.run())] == [("upload", "2"), ("upload", "0")]


def test_records_go_after_keep_record_days_but_never_before_their_study(rig):
    rig.send(tiny_study())
    settings = rig.run().config.node.model_copy(update={"keep_record_days": 0})
    retention.purge_old(rig.ledger, settings)
    assert len(table(rig)) == 1
    retention.purge_old(rig.ledger, settings.model_copy(update={"keep_days": -1}))
    assert table(rig) == []


def test_a_study_that_an_earlier_release_closed_gets_its_record(rig):
    rig.send(tiny_study())
    before = table(rig.run())
    with rig.ledger.write() as session:
        session.execute(delete(ExamRecord))
    records.write_those_lacking(rig.ledger)
    assert table(rig) == before


def test_an_exam_that_was_not_searched_has_no_score_and_no_count_of_zero(rig):
    rig.send([filled(image, rig_module.UNREADABLE) for image in tiny_study()[:3]])
    [row] = table(rig.finish())
    assert (row["exam_score"], row["marks"], row["missing_views"], row["views_not_analysed"]) == (
        "",
        "",
        "L MLO",
        "R CC, L CC, R MLO",
    )


def test_the_table_is_chosen_by_day_and_device_in_any_number_of_batches(rig, monkeypatch):
    monkeypatch.setattr(exam_export, "_ROWS_AT_ONCE", 2)
    days = ["20240301", "20240229", "20240229", "20240229", "20240101"]
    for index, day in enumerate(days):
        rig.send(tiny_study(StudyDate=day, StationName="AB"[index % 2], AccessionNumber=str(index)))
    rig.run()
    assert "".join(row["accession"] for row in table(rig)) == "41230"
    assert "".join(row["accession"] for row in table(rig, since="2024-02-29", until="20240229", device="B")) == "13"
    assert list(table(rig)[0]) == list(COLUMNS)
    with pytest.raises(UserError, match="The devices are: A; B"):
        table(rig, device="C")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "'x"])
def test_cells_stay_text_in_a_spreadsheet(rig, text):
    rig.send(tiny_study(AccessionNumber=text, PatientID=text, Manufacturer=text))
    [row] = table(rig.run())
    assert {row[name] for name in ("accession", "patient_id", "device")} == {f"'{text}"}


@pytest.mark.parametrize(("centre", "is_still_judged"), [((84, 110), True), ((82, 140), False)])
def test_verdicts_survive_a_new_analysis_whose_marks_have_moved(rig, monkeypatch, centre, is_still_judged):
    rig.send(tiny_study())
    review(rig.run())
    monkeypatch.setitem(rig_module._FINDINGS, CLEAR, [views.candidate(0.8, centre)])
    rig.act("analyse_again")
    [row] = table(rig.run())
    assert (row["reviewed"], row["judged_true"]) == ("True", "2")
    assert len(as_reader(rig, Reading.judged_marks)) == 2 * is_still_judged


def test_a_review_needs_every_verdict_and_covers_only_the_images_that_were_seen(rig):
    rig.send(study := tiny_study())
    seen = as_reader(rig.run(), lambda reading: list(reading.keys.values()))
    with pytest.raises(UserError, match="need a verdict first: Candidate 1 in L CC"):
        as_reader(rig, lambda reading: reading.check_review(seen))
    review(rig)
    rig.send([filled(study[L_MLO], NORMAL)])
    with pytest.raises(UserError, match="still being received"):
        review(rig.run())
    [row] = table(rig.finish())
    assert (row["reviewed"], row["judged_true"]) == ("False", "1")
    with pytest.raises(UserError, match="images have changed"):
        as_reader(rig, lambda reading: reading.check_review(seen))


def test_a_rejected_exam_loses_its_record(rig):
    rig.send(study := tiny_study())
    rig.run().send([images.rejection_note(*study)])
    assert table(rig.finish()) == []


def test_a_patient_stays_in_one_split_and_few_exams_fill_train_and_val(rig):
    for patient, judgement in (("A", "true"), ("B", "false"), ("C", "true"), ("D", "false"), ("c", "false")):
        rig.send(tiny_study(PatientID=patient))
        review(rig.run(), judgement)
    assert [each.split for each in rig.rows(ExamRecord)] == ["train", "train", "val", "val", "val"]


def test_an_exam_dated_in_the_future_counts_on_the_day_that_it_came(rig):
    rig.send(tiny_study(StudyDate=f"{date.today() + timedelta(days=400):%Y%m%d}"))
    assert len(table(rig.run(), until=date.today())) == 1
