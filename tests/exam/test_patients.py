import pytest

from dicomnode.exam.patients import Patient, is_one_patient


def either_way(first, second):
    [verdict] = {is_one_patient(first, second), is_one_patient(second, first)}
    return verdict


@pytest.mark.parametrize(
    "name",
    [
        "Doe^Jane^M",
        "Doe^ Jane",
        "DOE^JANE^^^",
        "Doe, Jane",
        "Jane Doe",
        "Doe^J.",
        "Döe^Jane^^Mrs",
        "Doe",
        "",
        "Doe^Jane=土井",
    ],
)
def test_one_id_with_another_way_of_writing_the_name_is_one_patient(name):
    assert either_way(Patient("7", "", "Doe^Jane"), Patient("7", "A", name))


@pytest.mark.parametrize(("first", "second"), [("O'Neil^Ann", "O Neil^Ann"), ("Wang^Fang=王^芳", "=王^芳")])
def test_punctuation_and_further_spellings_do_not_matter(first, second):
    assert either_way(Patient("7", "", first), Patient("7", "", second))


@pytest.mark.parametrize(
    "other",
    [
        ("8", "A", "Doe^Jane"),
        ("7", "B", "Doe^Jane"),
        ("7", "A", "Doe^Mary"),
        ("7", "A", "Roe^Jane"),
        ("", "", "Doe^Jane"),
    ],
)
def test_another_id_issuer_or_name_is_another_patient(other):
    assert not either_way(Patient("7", "A", "Doe^Jane"), Patient(*other))


def test_without_an_id_the_names_must_be_the_same():
    assert either_way(Patient("", "", "Case^1"), Patient("", "", "CASE^ 1^"))
    assert not either_way(Patient("", "", "Case^1"), Patient("", "", "Case^12"))
