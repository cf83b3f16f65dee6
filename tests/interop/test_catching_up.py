"""The scheduled query, against an Orthanc that routes nothing."""

from datetime import date, timedelta

import pytest

from dicomnode.ledger.schema import Event, Fact, PeerStatus, Pull
from tests.harness import images
from tests.harness.node import Node, peer
from tests.harness.pacs import Orthanc
from tests.harness.programs import wait_for

OFTEN = {"catch_up_days": 3, "catch_up_minutes": 0.005, "outputs": ["cad_sr"]}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Node(tmp_path_factory.mktemp("node"), []) as running:
        yield running


def study_of(days_ago=0):
    return images.study(StudyDate=f"{date.today() - timedelta(days=days_ago):%Y%m%d}")


def pulls(node, study):
    return node.rows(Pull, study_uid=study[0].StudyInstanceUID)


def reports(orthanc, study_id):
    return [instance for instance in orthanc.instances(study_id) if instance.Modality == "SR"]


def test_missed_and_partial_studies_are_fetched_and_no_others(node, tmp_path):
    missed, partial, whole, one_breast, deleted = (study_of() for _ in range(5))
    yesterdays = study_of(days_ago=1)
    whole_with_extra_view = [*whole, images.another(whole[0])]
    with Orthanc(tmp_path).running(DicomModalities={"node": ["MAMMOCAD", "127.0.0.1", node.port]}) as orthanc:
        node.apply_peers([peer(orthanc.port, "ORTHANC", outputs=["cad_sr"])])
        for left_alone in (whole_with_extra_view, one_breast[::2], deleted, yesterdays):
            orthanc.upload(left_alone)
        missed_id, partial_id = orthanc.upload(missed), orthanc.upload(partial)
        node.send(partial[::2] + whole + one_breast[::2] + deleted, title="ORTHANC")
        for study in (partial, whole, one_breast, deleted):
            node.wait_until(study[0], "delivered")
        assert node.api(f"studies/{node.studies(deleted[0])[0]['id']}/delete", "POST").ok
        assert not node.rows(Pull)

        node.apply_peers([peer(orthanc.port, "ORTHANC", **OFTEN)])
        wait_for(lambda: (len(reports(orthanc, missed_id)), len(reports(orthanc, partial_id))) == (1, 2))
        assert [node.studies(study[0])[0]["views_analysed"] for study in (missed, partial)] == [4, 4]
        orthanc.upload(later := study_of())  # by the time that this is fetched, the others have been asked for again
        node.wait_until(later[0], "delivered")
        fetched = sorted(pull.study_uid for pull in node.rows(Pull))
        assert fetched == sorted(study[0].StudyInstanceUID for study in (missed, partial, later))


def test_it_looks_back_within_the_age_limit_and_tells_of_failures_until_it_succeeds(node, tmp_path):
    orthanc, recent, too_old = Orthanc(tmp_path), study_of(days_ago=1), study_of(days_ago=2)
    with node.ledger.write() as session:
        session.add(Fact(name="catching up with ARCHIVE since", value=str(date.today() - timedelta(days=30))))

    def error():
        return "".join(status.error or "" for status in node.rows(PeerStatus, ae_title="ARCHIVE"))

    settings = {**OFTEN, "max_study_age_days": 1}
    node.apply_peers([peer(orthanc.port, "ARCHIVE", **settings)])
    wait_for(lambda: "cannot ask it for missed studies: no connection" in error())
    # This Orthanc has a wrong port for the node, so C-MOVE fails.
    with orthanc.running(DicomAet="ARCHIVE", DicomModalities={"node": ["MAMMOCAD", "127.0.0.1", orthanc.web_port]}):
        orthanc.upload(too_old)
        study_id = orthanc.upload(recent)
        wait_for(lambda: "cannot fetch a missed study" in error())
        node.apply_peers([peer(orthanc.port, "ARCHIVE", catch_up_method="get", **settings)])
        node.wait_until(recent[0], "delivered")
        assert len(reports(orthanc, study_id)) == 1
        assert not pulls(node, too_old)
    node.apply_peers([peer(orthanc.port, "ARCHIVE")])
    wait_for(lambda: node.rows(Event, action="stopped", detail="catching up with ARCHIVE"))
    assert not node.rows(Fact, name="catching up with ARCHIVE since")
