"""Which SOP classes and transfer syntaxes are accepted."""

from collections.abc import Iterable

from pydicom import uid
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import NonPatientObjectStorageServiceClass, ServiceClass, StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class

from dicomnode.reading.decoders import DECODED_SYNTAXES, LOSSY_SYNTAXES
from dicomnode.reading.triage import MAMMOGRAM_CLASSES, OTHER_VIEW_CLASSES

VERIFICATION = uid.UID("1.2.840.10008.1.1")
COMMITMENT = uid.UID("1.2.840.10008.1.20.1")
COMMITMENT_INSTANCE = uid.UID("1.2.840.10008.1.20.1.1")
PLAIN_SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]

_COMMON_SYNTAXES = [
    *PLAIN_SYNTAXES,
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.JPEG2000, uid.JPEGExtended12Bit),
]


def is_storage(sop_class: str) -> bool:
    """Vendors' private classes, and classes newer than pynetdicom, are taken to be storage too."""
    service = uid_to_service_class(sop_class)
    return service in (ServiceClass, StorageServiceClass, NonPatientObjectStorageServiceClass)


def contexts_to_fetch() -> list[PresentationContext]:
    """For C-GET. With a context for each syntax an archive need not convert, but an association holds only 128."""
    rare = [syntax for syntax in DECODED_SYNTAXES if syntax not in _COMMON_SYNTAXES]
    return [
        *(build_context(each, syntax) for each in MAMMOGRAM_CLASSES for syntax in (*_COMMON_SYNTAXES, *rare)),
        *(build_context(each, syntax) for each in OTHER_VIEW_CLASSES for syntax in _COMMON_SYNTAXES),
        *(build_context(each, list(rare)) for each in OTHER_VIEW_CLASSES),
        build_context(uid.KeyObjectSelectionDocumentStorage, list(PLAIN_SYNTAXES)),
    ]


def supported_for(requested: Iterable[PresentationContext]) -> list[PresentationContext]:
    """The sender's own order of syntaxes holds, except that a view is taken in one that decodes, and without loss."""
    proposed: dict[str, list[uid.UID]] = {}
    for context in requested:
        proposed.setdefault(str(context.abstract_syntax), []).extend(context.transfer_syntax)
    supported = []
    for sop_class, syntaxes in proposed.items():
        if sop_class == COMMITMENT:
            context = build_context(sop_class, list(PLAIN_SYNTAXES))
            context.scu_role, context.scp_role = False, True  # the archive reports to this node, never the reverse
            supported.append(context)
            continue
        if sop_class in MAMMOGRAM_CLASSES:
            syntaxes = [syntax for syntax in syntaxes if syntax in DECODED_SYNTAXES] or PLAIN_SYNTAXES
        if sop_class in (*MAMMOGRAM_CLASSES, *OTHER_VIEW_CLASSES):
            syntaxes = sorted(syntaxes, key=lambda syntax: (syntax not in DECODED_SYNTAXES, syntax in LOSSY_SYNTAXES))
        if sop_class == VERIFICATION or is_storage(sop_class):
            supported.append(build_context(sop_class, list(dict.fromkeys(syntaxes))))
    return supported
