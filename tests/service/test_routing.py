import time

import pytest
from sqlalchemy import update

from dicomnode.config import NodeSettings
from dicomnode.ledger.schema import Delivery, Image, Result, Study
from dicomnode.service.outbox import back_off
from tests.harness.images import another
from tests.harness.node import peer
from tests.harness.rig import UNREADABLE, filled, tiny_study

SILENT = peer(1, outputs=[])


def test_an_old_report_never_arrives_after_the_new(rig):
    study = tiny_study()
    rig.send(study[::2])
    rig.wait(150)
    rig.work()
    rig.deliver(outcome="busy")
    rig.send(study[1::2])
    assert [(len(report.library), report.predecessors) for report in rig.run().finish().reports()] == [(4, [])]


def test_a_report_that_was_on_its_way_when_a_view_came_is_named_by_the_next(rig):
    rig.set_peers(peer(1, outputs=["cad_sr"]))
    rig.send(study := tiny_study())
    rig.work()
    rig.deliver(most=1, meanwhile=lambda: (rig.send([another(study[0])]), rig.wait(150), rig.work()))
    first, second = rig.finish().reports()
    assert second.predecessors == [first.sop_uid]


def test_outputs_switched_off_while_a_study_is_open_stop_its_results(rig):
    rig.send(tiny_study()[:2])
    rig.set_peers(SILENT)
    assert (rig.finish().count(), rig.progress()) == (0, ["not sent"])


@pytest.mark.parametrize("action", ["resend", "analyse_again", "retry"])
def test_no_action_sends_what_the_settings_now_exclude(rig, action):
    rig.send(tiny_study())
    rig.run().set_peers(SILENT)
    rig.act(action)
    assert rig.finish().count() == 6


@pytest.mark.parametrize("narrowed", [{"outputs": []}, {"max_study_age_days": 1}, {"reply_to": ["OTHER"]}])
def test_a_modalitys_own_settings_stop_what_waits_for_its_archive(rig, narrowed):
    archives = [peer(1), peer(2, "OTHER")]
    rig.set_peers(*archives, unit := peer(title="UNIT", reply_to=["PACS"]))
    rig.send(tiny_study(StudyDate="20200101"), "UNIT")
    rig.work()
    rig.set_peers(*archives, unit | narrowed)
    assert (rig.finish().count(), rig.count("OTHER")) == (0, 6 if "reply_to" in narrowed else 0)
    assert rig.progress() == ["delivered" if "reply_to" in narrowed else "not sent"]


def test_a_waiting_report_gives_way_to_the_form_that_the_peer_now_takes(rig):
    rig.send(tiny_study())
    rig.work()
    rig.set_peers(peer(1, outputs=["cad_sr"], optional_marks=True))
    assert [each.kind for each in rig.run().received["PACS"]] == ["cad_sr_optional"]


def test_after_a_silent_trial_only_resend_sends_and_it_sends_what_the_peer_now_takes(rig):
    rig.set_peers(SILENT)
    study = tiny_study()
    rig.send([filled(study[0], UNREADABLE), *study[1:]])
    rig.run().set_peers(peer(1, outputs=["cad_sr", "gsps"]))
    rig.restart()
    rig.act("retry")
    assert rig.finish().count() == 0
    assert rig.act("resend") == 2
    assert sorted(each.kind for each in rig.run().received["PACS"]) == ["cad_sr", "gsps"]


@pytest.mark.parametrize("is_closed_before", [False, True])
def test_a_mistyped_title_loses_no_study(rig, is_closed_before):
    rig.send(tiny_study())
    rig.work(1000 * is_closed_before)
    rig.set_peers(peer(1, "PASC"))
    assert not rig.finish().received
    if not is_closed_before:
        assert rig.progress() == ["unroutable"]
        assert "Studies from PACS cannot be routed" in rig.alerts()
    rig.set_peers(peer(1))
    assert (rig.run().count(), rig.alerts()) == (6, "")


def test_a_study_whose_current_results_were_all_cancelled_is_not_called_delivered(rig):
    rig.send(study := tiny_study())
    rig.run().send([another(image) for image in study])
    rig.act("analyse_again")
    rig.work()
    rig.set_peers(SILENT)
    assert rig.finish().progress() == ["not sent"]


def test_analyse_again_takes_todays_operating_point(rig):
    rig.send(tiny_study())
    analysis = rig.run().config.analysis.model_copy(update={"operating_point": "specific"})
    rig.config = rig.config.model_copy(update={"analysis": analysis})
    rig.act("analyse_again")
    assert [report.exam.operating_point for report in rig.run().reports()] == ["screening", "specific"]


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-9], lambda data: data[:200] + bytes(len(data) - 200)]
)
def test_a_damaged_result_is_built_again_with_its_uid(rig, harm):
    rig.send(tiny_study())
    rig.work()
    path = rig.ledger.files / (results := rig.rows(Result))[0].file
    path.write_bytes(harm(path.read_bytes()))
    rig.deliver()
    assert rig.count() == 5
    assert {each.sop_uid for each in rig.run().received["PACS"]} == {each.sop_uid for each in results}


@pytest.mark.parametrize(
    ("jobs", "column", "words"),
    [
        (0, Study.waiting_since, "A study has waited"),
        (0, Image.queued_at, "An image has waited 20 minutes"),
        (4, Result.queued_at, "A result has waited 20 minutes"),
        (10, Delivery.created_at, "Results have waited 20 minutes for PACS"),
    ],
)
def test_old_waiting_work_of_any_kind_raises_an_alert(rig, jobs, column, words):
    rig.send(tiny_study())
    rig.work(jobs)
    assert rig.alerts() == ""
    with rig.ledger.write() as session:
        session.execute(update(column.class_).values({column: time.time() - 1200}))
    assert words in rig.alerts()
    assert rig.run().alerts() == ""


def test_back_off_doubles_up_to_its_cap():
    assert [back_off(failures, NodeSettings()) for failures in (1, 2, 3, 8, 10**6)] == [1, 2, 4, 120, 120]
