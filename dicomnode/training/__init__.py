"""Data sets, recipes, training and evaluation. Runs on PNGs without the DICOM packages."""
