"""A Secondary Capture of the hung views, for viewers that show nothing but images."""

import highdicom as hd
import numpy as np
from pydicom import Dataset

from dicomnode.reading.dicom_view import DicomExam
from dicomnode.results import instance
from dicomnode.results.elements import reference
from dicomnode.results.pictures import hanging


def capture(exam: DicomExam, sop_uid: str) -> Dataset:
    result = hd.sc.SCImage(
        np.asarray(hanging(exam)),
        "RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("A", "F"),
        study_instance_uid=exam.views[0].header.StudyInstanceUID,
        **instance.identifiers(sop_uid, 9005),
        **instance.equipment(exam),
    )
    result.PatientOrientation = []  # no one direction holds for all the views
    result.BodyPartExamined = "BREAST"
    result.ImageLaterality = (
        "B" if len(sides := {view.header.ImageLaterality for view in exam.views}) > 1 else sides.pop()
    )
    result.BurnedInAnnotation = "NO"  # nothing that identifies the patient
    result.DerivationDescription = f"{instance.ALGORITHM} {instance.algorithm_version(exam.model_version)}"
    result.SourceImageSequence = [reference(view.header.SOPClassUID, view.header.SOPInstanceUID) for view in exam.views]
    return instance.finish(result, exam, "CAD overview")
