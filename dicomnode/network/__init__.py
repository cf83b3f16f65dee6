"""Receiving and sending over DICOM and DICOMweb. Knows nothing of the ledger."""
