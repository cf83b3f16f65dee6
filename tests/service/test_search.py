from datetime import date

import pytest

from dicomnode.ledger import queries
from dicomnode.ledger.queries import Search
from tests.harness.node import peer
from tests.harness.rig import NORMAL, UNREADABLE, Rig, filled, tiny_study

NAMES = ["Alder^Anna^Maria", "O'Neil^Mary", "Łukasik^Ewa", "Yamada^Hanako=山田^花子=やまだ^はなこ", "Smith-Jones^Zoë"]


def found(rig, **wanted):
    with rig.ledger.read() as session:
        return [int(study.accession[1:]) for study in queries.search(session, Search(**wanted))]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("data")) as rig:
        for index, name in enumerate(NAMES):
            attributes = {"PatientName": name, "AccessionNumber": f"#{index}", "StudyDate": "20200131"}
            rig.send(tiny_study(SpecificCharacterSet="ISO_IR 192", PatientID="77", **attributes)[:1])
        yield rig


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Anna Alder", "Anna", "alder, an", "Alder^Anna"], [0]),
        (["oneil", "O\N{RIGHT SINGLE QUOTATION MARK}Neil", "neil", "mary o'n"], [1]),
        (["lukasik", "ŁUK"], [2]),
        (["山田", "花子", "山田花子", "山田\N{IDEOGRAPHIC SPACE}花子", "やまだ", "hanako"], [3]),
        (["jones", "smith-jones zoe", "smith jones"], [4]),
        (["mar"], [1, 0]),
        (["2020-01-31", "202001", str(date.today()), f"{date.today():%Y%m}"], [4, 3, 2, 1, 0]),
        (["Anna Smith", "2020-02-31", "0000-01", "9999-12", "%", "_", "^"], []),
    ],
)
def test_a_name_is_found_by_any_of_its_words_and_a_study_by_either_date(named, texts, expected):
    assert [found(named, q=text) for text in texts] == [expected] * len(texts)


def test_the_list_sorts_and_filters_by_score_and_by_trouble(tmp_path):
    with Rig(tmp_path, [peer(1), peer(title="SILENT", outputs=[])]) as rig:
        for index, (value, title) in enumerate(
            [(None, "PACS"), (NORMAL, "SILENT"), (UNREADABLE, "PACS"), (NORMAL, "PACS")]
        ):
            study = tiny_study(AccessionNumber=f"#{index}")
            rig.send(study if value is None else [filled(image, value) for image in study], title)
        rig.finish()
        assert found(rig, order="score") == [0, 3, 1, 2]
        assert found(rig, order="score", skip=3) == [2]
        assert found(rig, min_score=30) == [0]
        assert found(rig, trouble=True) == [2, 1]
        assert found(rig, unreviewed=True) == [3, 1, 0]
