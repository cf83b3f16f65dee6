"""Pixels and millimetres in; breast, muscle and candidates out. Knows nothing of DICOM."""
