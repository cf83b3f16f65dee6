"""Writes the tables of conformance.md from the code: python -m docs.conformance"""

from pathlib import Path

from pydicom.uid import UID

from dicomnode.kinds import SOP_CLASSES
from dicomnode.network import contexts, retrieval, transport
from dicomnode.reading import triage
from dicomnode.reading.decoders import DECODED_SYNTAXES, LOSSY_SYNTAXES
from docs.generated import with_blocks


def _rows(uids, note):
    return [f"| {UID(each).name} | {each} | {note} |" for each in uids]


def _table(heading, *groups):
    return "\n".join([f"| {heading} |", "|---|---|---|", *(row for group in groups for row in group)])


BLOCKS = {
    "classes": _table(
        "SOP class | UID | role",
        _rows([contexts.VERIFICATION], "SCU and SCP"),
        _rows(triage.MAMMOGRAM_CLASSES, "SCP, analysed"),
        _rows([*triage.RADIOGRAPH_CLASSES, *triage.CAPTURE_CLASSES], "SCP, analysed if it is a mammogram"),
        _rows([triage.TOMOSYNTHESIS], "SCP, analysed if it is synthetic 2D, and otherwise named"),
        _rows(triage.PROJECTION_CLASSES, "SCP, named as not analysed"),
        *(_rows([each], f"SCU, for `{kind}`") for kind, each in SOP_CLASSES.items() if "optional" not in kind),
        _rows([contexts.COMMITMENT], "SCU"),
        _rows([retrieval.FIND, retrieval.MOVE, retrieval.GET], "SCU, for `pull` and catching up"),
    ),
    "syntaxes": _table(
        "transfer syntax | UID | use",
        _rows(contexts.PLAIN_SYNTAXES, "mammograms, and proposed for results"),
        _rows(
            [each for each in DECODED_SYNTAXES if each not in contexts.PLAIN_SYNTAXES + LOSSY_SYNTAXES], "mammograms"
        ),
        _rows(LOSSY_SYNTAXES, "mammograms, if the context offers no lossless one"),
    ),
    "identity": f"The Implementation Class UID is {transport.IMPLEMENTATION_UID}, "
    f"and the maximum PDU is {transport.MAXIMUM_PDU_BYTES:,} bytes.",
}


if __name__ == "__main__":
    path = Path(__file__).with_suffix(".md")
    path.write_text(with_blocks(path.read_text(), BLOCKS))
