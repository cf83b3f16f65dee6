"""What is searched for or measured in one image. Knows nothing of DICOM."""
