import errno
import io
from pathlib import Path

import pytest

from dicomnode.offline.studies import survey
from dicomnode.offline.walking import find_files
from tests.harness import images


def test_linked_folders_are_read_once_even_in_a_circle(tmp_path):
    study = images.study()
    images.save(study[:2], tmp_path / "in")
    images.save(study[2:], tmp_path / "elsewhere")
    for link, target in (("in/first", "elsewhere"), ("in/second", "elsewhere"), ("elsewhere/back", "in")):
        (tmp_path / link).symlink_to(tmp_path / target)
    files = list(find_files([tmp_path / "in"]))
    assert (len(files), len(survey(files).studies[0].views)) == (4, 4)


@pytest.mark.parametrize("target", ["gone", "link"])
def test_a_broken_link_is_reported(tmp_path, target):
    (tmp_path / "link").symlink_to(tmp_path / target)
    assert survey(find_files([tmp_path])).unreadable == {tmp_path / "link": "it is a broken link"}


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    def refusing(call):
        def refuse(path):
            if path.name == "closed":
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(path)

        return refuse

    images.save(images.study(), tmp_path / "closed")
    images.save(images.study(), tmp_path / "open")
    # File modes do not stop root, as whom CI may run.
    monkeypatch.setattr(Path, "iterdir", refusing(Path.iterdir))
    monkeypatch.setattr(io, "FileIO", refusing(io.FileIO))
    found = survey(find_files([tmp_path]))
    assert (len(found.studies), found.unreadable) == (1, {tmp_path / "closed": "Permission denied"})
