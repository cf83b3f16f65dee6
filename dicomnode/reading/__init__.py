"""A DICOM file in; an upright mammogram with its way back to stored pixels, or a reason to skip."""
