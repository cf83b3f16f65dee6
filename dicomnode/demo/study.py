"""Pixels wrapped as digital mammograms."""

from datetime import datetime

import cv2
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from dicomnode.analyses.calcifications.analysis import COARSEST_MM
from dicomnode.demo import phantom
from dicomnode.exam.views import STANDARD_VIEWS
from dicomnode.findings import Spacing
from dicomnode.reading.triage import FOR_PRESENTATION
from dicomnode.reading.views import VIEW_CODES
from dicomnode.results.elements import dataset
from dicomnode.results.instance import BREAST

_ORIENTATIONS = {("R", "CC"): "P L", ("L", "CC"): "A R", ("R", "MLO"): "P FL", ("L", "MLO"): "A FR"}
_BRIGHTEST = 4095


def synthetic_study(shape: tuple[int, int] = (2400, 1800), seed: int = 0) -> list[Dataset]:
    """Four views, with a mass in the left breast, and a cluster too if the pixels are fine enough to show it."""
    study_uid, images = uid.generate_uid(), []
    spacing = phantom.SPACING_MM * phantom.SHAPE[0] / shape[0]
    for index, (side, view) in enumerate(STANDARD_VIEWS):
        drawn = phantom.draw(view, with_mass=side == "L", seed=4 * seed + index)
        pixels = cv2.warpAffine(drawn.pixels, np.eye(2, 3) * shape[0] / phantom.SHAPE[0], shape[::-1])
        if spacing <= COARSEST_MM:
            pixels = phantom.with_fine_detail(
                pixels, spacing, drawn.cluster_mm if side == "L" else None, 4 * seed + index
            )
        images.append(wrap(pixels[:, :: -1 if side == "R" else 1], (spacing, spacing), side, view, study_uid))
    return images


def wrap(pixels: np.ndarray, spacing: Spacing, side: str, view: str, study_uid: str) -> Dataset:
    """The pixels are upright, from 0 to 1."""
    now = datetime.now()
    image = dataset(
        SOPClassUID=FOR_PRESENTATION,
        SOPInstanceUID=uid.generate_uid(),
        StudyInstanceUID=study_uid,
        SeriesInstanceUID=uid.generate_uid(),
        PatientName="Synthetic^Phantom",
        PatientID="PHANTOM",
        PatientBirthDate=None,
        PatientSex="F",
        StudyDate=f"{now:%Y%m%d}",
        StudyTime="120000",
        StudyID="1",
        AccessionNumber="DEMO",
        ReferringPhysicianName=None,
        Modality="MG",
        Manufacturer=None,
        SeriesNumber=1,
        InstanceNumber=1,
        ImageType=["DERIVED", "PRIMARY"],
        PresentationIntentType="FOR PRESENTATION",
        ImageLaterality=side,
        ViewPosition=view,
        ViewCodeSequence=VIEW_CODES[view],
        PatientOrientation=_ORIENTATIONS[side, view].split(),
        AnatomicRegionSequence=BREAST,
        AcquisitionContextSequence=[],
        OrganExposed="BREAST",
        PositionerType="MAMMOGRAPHIC",
        DetectorType=None,
        ImagerPixelSpacing=[format_number_as_ds(float(mm)) for mm in spacing],
        BreastImplantPresent="NO",
        BurnedInAnnotation="NO",
        LossyImageCompression="00",
        PixelIntensityRelationship="LOG",
        PixelIntensityRelationshipSign=-1,
        RescaleIntercept=0,
        RescaleSlope=1,
        RescaleType="US",
        WindowCenter=2048,
        WindowWidth=4096,
        PresentationLUTShape="IDENTITY",
    )
    image.ViewCodeSequence[0].ViewModifierCodeSequence = []
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    stored = np.rint(pixels.astype(np.float32) * _BRIGHTEST).astype(np.uint16)
    image.set_pixel_data(stored, "MONOCHROME2", 12, generate_instance_uid=False)
    return image
