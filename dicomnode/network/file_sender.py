"""Sending DICOM files as they are stored, as a PACS would."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pynetdicom import build_context

from dicomnode.config import Config, Peer
from dicomnode.errors import UserError
from dicomnode.network.sending import Answer, DicomLink, associate

_MOST_CONTEXTS = 128  # the protocol's limit


def send_files(config: Config, target: Peer, files: Sequence[Path]) -> Iterator[tuple[Path, Answer]]:
    """Over one association, calling with the config's AE title."""
    kinds = {}
    for path in files:
        try:
            meta = read_file_meta_info(path)
            kinds[path] = (meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID)
        except (InvalidDicomError, AttributeError):
            yield path, Answer("refused", "not a DICOM file")
        except OSError as error:
            yield path, Answer("refused", f"it cannot be read: {error.strerror}")
    if not 0 < len(set(kinds.values())) <= _MOST_CONTEXTS:
        raise UserError(f"send between 1 and {_MOST_CONTEXTS} kinds of DICOM file at once")
    with associate(config, target, [build_context(*kind) for kind in set(kinds.values())]) as association:
        for path in kinds:
            yield path, DicomLink(association).store(path)
