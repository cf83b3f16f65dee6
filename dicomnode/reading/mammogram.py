"""Reading a mammogram's pixels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from dicomnode.errors import NotAnalysable
from dicomnode.findings import Spacing
from dicomnode.imaging.resampling import halve_towards
from dicomnode.reading import greyscale, views
from dicomnode.reading.bit_depth import stored_values
from dicomnode.reading.clean_header import clean_header
from dicomnode.reading.decoders import stored_pixels
from dicomnode.reading.files import read_whole
from dicomnode.reading.geometry import Geometry
from dicomnode.reading.spacing import supply_spacing


@dataclass(frozen=True)
class Mammogram:
    pixels: np.ndarray  # upright, from 0 to 1, bright where dense
    spacing: Spacing
    is_mlo: bool
    geometry: Geometry
    pixel_digest: str  # of the stored values, so the same in every lossless transfer syntax


def read_mammogram(path: Path, coarsest_mm: float = 0.0, stated_spacing: Spacing | None = None) -> Mammogram:
    """For a file that triage accepts. Stored values are reduced towards `coarsest_mm` before any float work."""
    dataset = read_whole(path)
    supply_spacing(dataset, stated_spacing)
    header = clean_header(dataset)  # results are placed by this header, so the analysis must turn the image by it too
    geometry = Geometry.of(header)
    dataset.BitsStored = header.BitsStored
    dataset.PixelRepresentation = dataset.get("PixelRepresentation") or 0
    dataset.SamplesPerPixel = 1
    try:
        words = stored_pixels(dataset)
    except (ValueError, RuntimeError, AttributeError) as error:
        syntax = dataset.file_meta.TransferSyntaxUID.name
        raise NotAnalysable(f"the pixel data is damaged and cannot be decoded as {syntax}") from error
    stored, dataset.BitsStored = stored_values(words, dataset)
    table = greyscale.brightness_table(dataset, stored)
    digest = xxhash.xxh3_128_hexdigest(stored)  # type: ignore[arg-type]
    reduced, spacing = halve_towards(
        greyscale.replace_padding(stored, dataset, table), geometry.stored_spacing, coarsest_mm
    )
    pixels = greyscale.looked_up(geometry.upright(reduced), table)
    return Mammogram(pixels, geometry.upright_spacing(spacing), views.view(dataset) == "MLO", geometry, digest)
