from functools import partial
from unittest.mock import patch

import cv2
import pytest

from dicomnode.analyses.detector import Detector
from dicomnode.offline.studies import examine, survey
from tests.harness import images
from tests.harness.pacs import MockPacs


@pytest.fixture(scope="session")
def analyzer():
    from dicomnode.api import Analyzer

    cv2.setNumThreads(1)
    with patch("dicomnode.api.Detector", partial(Detector, threads=1)):
        return Analyzer("cpu")


@pytest.fixture(scope="session")
def detector(analyzer):
    return analyzer._detector


@pytest.fixture(scope="session")
def exam_of(analyzer, detector, tmp_path_factory):
    def analyse(datasets, point="balanced"):
        [study] = survey(images.save(datasets, tmp_path_factory.mktemp("study"))).studies
        return examine(study, analyzer._detect, point, detector.models.version)

    return analyse


@pytest.fixture(scope="module")
def pacs():
    with MockPacs() as running:
        yield running
