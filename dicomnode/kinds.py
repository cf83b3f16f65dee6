"""The kinds of image and of result object."""

from typing import Literal

ImageKind = Literal["presentation", "processing", "synthetic", "capture", "tomosynthesis"]
ImageState = Literal["queued", "held", "analysed", "skipped", "failed", "refused", "replaced"]

Output = Literal["cad_sr", "measurement_sr", "seg", "gsps", "capture"]
Kind = Output | Literal["cad_sr_optional"]  # the CAD SR of a peer with optional_marks

DEFAULT_OUTPUTS: tuple[Output, ...] = ("cad_sr", "measurement_sr", "seg")
KIND_NAMES: dict[Kind, str] = {
    "cad_sr": "CAD report",
    "cad_sr_optional": "CAD report with optional marks",
    "measurement_sr": "Measurement report",
    "seg": "Segmentation",
    "gsps": "Presentation state",
    "capture": "Picture of the marked views",
}
SOP_CLASSES: dict[Kind, str] = {
    "cad_sr": "1.2.840.10008.5.1.4.1.1.88.50",
    "cad_sr_optional": "1.2.840.10008.5.1.4.1.1.88.50",
    "measurement_sr": "1.2.840.10008.5.1.4.1.1.88.33",
    "seg": "1.2.840.10008.5.1.4.1.1.66.4",
    "gsps": "1.2.840.10008.5.1.4.1.1.11.1",
    "capture": "1.2.840.10008.5.1.4.1.1.7",
}
