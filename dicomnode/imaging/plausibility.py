"""Whether what is about to be searched is one whole breast. docs/image-checks.md has the figures behind the limits."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from dicomnode.errors import NotAnalysable
from dicomnode.imaging.outlines import largest_contour
from dicomnode.imaging.resampling import resample

_FINE_MM = 0.4  # rows and columns are judged at this spacing,
_COARSE_MM = 4 * _FINE_MM  # and shape and texture at this one
_TISSUE_LEVEL = 0.3  # air is 0, and the breast's median is 1
_FLAT = 1e-4  # a difference that is only rounding
_FRAME_MM = 22.0  # the edges of paddles, tape and the borders of film lie this near to the image's edge,
_COLLIMATION_MM = 10.0  # and black margins this near
_MOST_STEP, _MOST_FLAT = 0.75, 0.85
_SPAN = np.ones((9, 1), np.uint8)  # 3.6 mm of lines


@dataclass(frozen=True)
class _Image:
    """All but the first are coarse. The regions are of zeros and ones."""

    fine: np.ndarray
    coarse: np.ndarray
    grain: np.ndarray  # the local strength of detail of 1 to 2 mm
    structure: np.ndarray  # and of 3 to 6 mm
    searched: np.ndarray  # on film, this may hold fog and labels
    body: np.ndarray  # its solid tissue
    with_dark_fat: np.ndarray
    is_inner: np.ndarray  # the body, away from the skin

    @cached_property
    def usual_grain(self) -> float:
        return float(np.median(self.grain[self.is_inner]))


class _WorstLine(NamedTuple):
    """Each is the greatest over the rows, or over the columns."""

    step: float  # the share of the way across the breast where the brightness jumps from one line to the next
    flat: float  # the share where it does not vary along the line, or repeats the line before
    patch_mm: float  # the length of a straight edge of a flat patch
    stripes_mm: float  # the breadth of all the lines that have little to do with their neighbours
    stuck: float  # the share where it stands out as a thin line


def check_breast(pixels: np.ndarray, mask: np.ndarray, spacing_mm: float) -> None:
    """Raises NotAnalysable unless the mask covers one whole, plausible breast."""
    if cause := _fault(_reduce(pixels, mask, spacing_mm)):
        raise NotAnalysable(cause)


def _fault(image: _Image) -> str | None:
    """A fault may break several limits, so the more telling ones come first."""
    lines = {name: _worst_line(image, name == "columns") for name in ("rows", "columns")}
    for name, worst in lines.items():
        if worst.flat > _MOST_FLAT and worst.step > 0.5:
            return f"a part of the breast is missing: {name} of the image are blank"
    has_bright_air = _bright_air_share(image) > 0.4
    if has_bright_air and _largest_piece(image.structure > 0.7 * image.grain + 10 * _FLAT).mean() > 0.09:
        return "the image is a negative: the air around the breast is brighter than the tissue"
    if _saturated_share(image) > 0.35:
        return "much of the breast is plain white: the image is saturated"
    if _likeness_to_an_implant(image) > 1:
        return "the breast seems to hold an implant, which the header does not state"
    if has_bright_air or _structure_over_grain(image) < (0.6 if image.usual_grain > 0.12 else 0.44):
        return "the image has no texture of breast tissue: it may be a phantom, a flat field or noise"
    for name, worst in lines.items():
        if (
            worst.step > _MOST_STEP
            or max(worst.flat, worst.stuck) > _MOST_FLAT
            or worst.patch_mm > 15
            or worst.stripes_mm > 12
        ):
            return f"a part of the breast is missing or displaced: {name} of the image are blank or damaged"
    if _unsearched_share(image) > 0.25:
        return "there is a second breast in the image, or the breast is in pieces"
    if _wall_height(image) < 0.6:
        return "there is no chest wall at the left or the right: the image may be turned, or show two breasts"
    if _taper(image) < 0.25 and _lung_depth(image) > 0.25:
        return "the image looks like a chest, or like only a part of a breast"
    if _air_share(image) < 0.015:
        return "the image shows no outline of a breast"
    return None


def _reduce(pixels: np.ndarray, mask: np.ndarray, spacing_mm: float) -> _Image:
    if spacing_mm != _FINE_MM:
        pixels = resample(pixels, (spacing_mm, spacing_mm), _FINE_MM)[0]
    middle = _halve(pixels)
    coarse = _halve(middle)
    searched = cv2.resize(mask, coarse.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    air = float(np.percentile(coarse[::2, ::2], 2))
    gain = 1 / max(float(np.median(coarse[searched > 0])) - air, 1e-9)
    coarse = (coarse - air) * gain
    smooth = cv2.blur(middle, (3, 3))
    grain, structure = (
        cv2.blur(_halve(cv2.absdiff(*pair)), (5, 5)) * gain
        for pair in ((middle, smooth), (smooth, cv2.blur(smooth, (7, 7))))
    )
    body = _largest_piece((coarse > _TISSUE_LEVEL) & (searched > 0))
    body = body if body.any() else searched
    with_dark_fat = _largest_piece(_grow((coarse > 0.02).view(np.uint8), 1)) | searched
    inner = _shrink(body, 3)
    is_inner = (inner if inner.any() else body) > 0
    return _Image((pixels - air) * gain, coarse, grain, structure, searched, body, with_dark_fat, is_inner)


def _structure_over_grain(image: _Image) -> float:
    """In the least structured quarter of the breast. White noise has 0.3."""
    return float(np.percentile(image.structure[image.is_inner] / (image.grain[image.is_inner] + 5 * _FLAT), 25))


def _saturated_share(image: _Image) -> float:
    values = image.coarse[image.body > 0]
    return float(np.mean(values > 0.995 * np.percentile(values, 99)))


def _bright_air_share(image: _Image) -> float:
    """How much of the image's rim is brighter than the breast and has no structure."""
    rim = _shrink(np.ones_like(image.body), 12) < _shrink(np.ones_like(image.body), 6)
    is_bare = image.structure < 0.6 * image.grain + 10 * _FLAT
    return float(np.mean((is_bare & (image.coarse > 0.9) & (image.searched > 0))[rim])) if rim.any() else 0.0


def _unsearched_share(image: _Image) -> float:
    """The largest piece of tissue outside the mask, over the breast's area. Clear film and labels are brighter."""
    is_tissue = (image.coarse > _TISSUE_LEVEL) & (image.coarse < 0.97 * image.coarse.max())
    area = cv2.countNonZero(_largest_piece(is_tissue & (image.searched == 0)))
    # Beside a very small breast a fold of skin is large, and beside a very large one a second breast is small.
    return area / float(np.clip(cv2.countNonZero(image.searched), 10_000 / _COARSE_MM**2, 20_000 / _COARSE_MM**2))


def _end_heights(region: np.ndarray) -> tuple[float, float]:
    """Of the taller end and of the other, each a tenth of its width, as shares of its greatest height."""
    heights = region.sum(axis=0)
    if not (heights := heights[heights > 0]).size:
        return 0.0, 0.0
    count = max(1, round(len(heights) / 10))
    ends = [float(end.mean() / heights.max()) for end in (heights[:count], heights[-count:])]
    return max(ends), min(ends)


def _taper(image: _Image) -> float:
    """A breast is taller at the chest wall than at the nipple."""
    return max(np.subtract(*_end_heights(region)) for region in (image.body, image.searched, image.with_dark_fat))


def _air_share(image: _Image) -> float:
    return float(_largest_piece(image.coarse < _TISSUE_LEVEL).mean())


def _wall_height(image: _Image) -> float:
    return max(_end_heights(region)[0] for region in (image.body, image.searched, image.with_dark_fat))


def _lung_depth(image: _Image) -> float:
    """How much darker it is on both sides than in the middle, as a share."""
    left, top, width, height = cv2.boundingRect(image.searched)
    across = image.coarse[top + height // 4 : top + height * 3 // 5 + 1, left : left + width]
    profile = cv2.resize(across, (32, 1), interpolation=cv2.INTER_AREA)[0]
    return float(1 - max(profile[3:12].min(), profile[20:29].min()) / (profile[12:20].max() + _FLAT))


def _likeness_to_an_implant(image: _Image) -> float:
    """Over 1 where the largest bright region is large, rounded, sharp at its edge and even inside."""
    dark, bright = np.percentile(image.coarse[image.is_inner], (15, 97))
    region = _largest_piece((image.coarse > dark + 0.6 * (bright - dark)) & (image.body > 0))
    middle = _shrink(region, 2) > 0
    within = (_shrink(region, 1) > middle) & image.is_inner
    without = (_grow(region, 2) > _grow(region, 1)) & image.is_inner
    is_muscle = _end_heights(region.T)[0] > 0.75  # which is widest where the image ends
    if is_muscle or not (middle.any() and within.any() and without.any()):
        return 0.0
    step = np.percentile(image.coarse[within], 25) - np.percentile(image.coarse[without], 75)
    share = cv2.countNonZero(region) / max(cv2.countNonZero(image.body), 12_000 / _COARSE_MM**2)
    sharpness, evenness = step / (bright - dark + _FLAT), step / (np.median(image.structure[middle]) + _FLAT)
    return float(min(share / 0.21, sharpness / 0.4, evenness / 35))


def _worst_line(image: _Image, of_columns: bool) -> _WorstLine:
    """Every line is looked at, but only at each coarse step along it."""
    fine, body = (each.T if of_columns else each for each in (image.fine, image.body))
    pixels, body = np.ascontiguousarray(fine[:, ::4][:, : body.shape[1]]), np.ascontiguousarray(body)
    is_near, is_inside, is_deep = (
        cv2.resize(region, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
        for region in (_grow(body, 2), body, _shrink(_grow(body, 3), 4))
    )
    along, across = (cv2.absdiff(pixels, np.roll(pixels, 1, axis)) for axis in (1, 0))
    is_white = pixels > 0.97 * image.coarse.max()
    # Metal, muscle and large masses may saturate, but not from one edge of the image to the other.
    may_count = is_deep & (~is_white | is_white.all(axis=1, keepdims=True))
    is_flat = may_count & (along < _FLAT)
    # Wires and the edges of paddles are thin and bright, and make no step once they are taken away.
    opened = cv2.morphologyEx(pixels, cv2.MORPH_OPEN, _SPAN)
    least_step = max(0.04, 5 * image.usual_grain)
    is_step = _is_step(opened, least_step)

    # A skin line that runs along a line is short beside the chord 6 mm farther in.
    chords = _count(is_inside)
    padded, shortest = np.pad(chords, 15), 35 / _COARSE_MM
    step = _count(is_step & is_near) / np.maximum(padded[30:], padded[:-30]).clip(shortest)
    flat = np.maximum(_count(is_flat), _count(may_count & (across < _FLAT))) / chords.clip(shortest)
    is_patch_edge = cv2.dilate(is_step.view(np.uint8), np.ones((7, 1), np.uint8)) & is_flat
    is_stripe = _count(is_inside & (across > 2 * along + 0.01)) > 0.5 * chords.clip(shortest)

    # The lines where a sound image has no straight edge are open to judgement.
    is_amid = _is_amid_tissue(_count((along > 0.2 * image.usual_grain) & (pixels > _TISSUE_LEVEL) & ~is_white))
    is_near_black = cv2.dilate((_count(pixels > 0.1) == 0).view(np.uint8)[:, None], _SPAN)[:, 0] > 0
    from_edge = np.minimum(np.arange(len(pixels)), np.arange(len(pixels))[::-1]) * _FINE_MM
    if of_columns:
        is_open = (is_amid & (from_edge > _FRAME_MM)) | _would_cut_the_front(chords)
        is_open_if_flat, is_open_if_stuck = is_open | is_amid | (from_edge > _COLLIMATION_MM), is_amid
    else:
        is_open = from_edge > np.where(is_near_black, _COLLIMATION_MM, _FRAME_MM)
        is_open_if_flat, is_open_if_stuck = is_open | (is_amid & (from_edge > _COLLIMATION_MM)), is_open & is_amid
    return _WorstLine(
        step=step.max(where=is_open | (is_amid & is_near_black), initial=0),
        flat=flat.max(where=is_open_if_flat, initial=0),
        patch_mm=_longest_run(is_patch_edge[is_open]) * _COARSE_MM,
        stripes_mm=np.count_nonzero(is_stripe & is_open) * _FINE_MM,
        stuck=_stuck_share(pixels, opened, max(0.12, least_step)).max(where=is_open_if_stuck & (chords > 0), initial=0),
    )


def _is_step(pixels: np.ndarray, least: float) -> np.ndarray:
    """Where the brightness jumps from one line to the next, rather than rises."""
    step = np.abs(cv2.filter2D(pixels, -1, np.array([[-1], [0], [1]], np.float32)))
    return (step > least) & (step > 0.6 * cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _SPAN))


def _stuck_share(pixels: np.ndarray, opened: np.ndarray, least: float) -> np.ndarray:
    """Of the tissue that each line crosses, the share where it is thin and much brighter or darker than both sides."""
    brighter, darker = pixels - opened, cv2.morphologyEx(pixels, cv2.MORPH_BLACKHAT, _SPAN)
    is_tissue = opened + darker > _TISSUE_LEVEL
    tissue, air = _count(is_tissue), _count(~is_tissue)
    gain_in_tissue = (brighter * is_tissue).sum(axis=1)
    gain_in_air = brighter.sum(axis=1) - gain_in_tissue
    # A line stuck at one value stands out more in air. A paddle's edge adds the same to both, and a wire has an end.
    bright = _count(is_tissue & (brighter > least)) * (gain_in_tissue * air <= 0.75 * gain_in_air * tissue)
    dark = _count(is_tissue & (darker > min(least, 0.5) * (pixels + darker)))
    return np.maximum(bright, dark) / tissue.clip(50 / _COARSE_MM)


def _would_cut_the_front(chords: np.ndarray) -> np.ndarray:
    """The columns of the half away from a chest wall at the image's edge. Elsewhere, a straight end may be padding."""
    from_left = np.arange(len(chords)) * _FINE_MM
    is_tall, is_right = chords > 0.5 * chords.max(), np.cumsum(chords) > chords.sum() / 2
    wall_on_left, wall_on_right = (is_tall[each < _COLLIMATION_MM].any() for each in (from_left, from_left[::-1]))
    return np.where(is_right, wall_on_left & (from_left[::-1] > _FRAME_MM), wall_on_right & (from_left > _FRAME_MM))


def _is_amid_tissue(textured: np.ndarray) -> np.ndarray:
    """The lines with 3 mm or more of tissue on both sides, given how much each holds."""
    before = np.cumsum(textured > 0.15 * textured.max()) * _FINE_MM
    return (before > 3) & (before < before[-1] - 3)


def _count(marks: np.ndarray) -> np.ndarray:
    """In each row."""
    return cv2.reduce(marks.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0]


def _longest_run(marks: np.ndarray) -> int:
    """Along a row."""
    changes = np.flatnonzero(np.diff(np.pad(marks, ((0, 0), (1, 1))).ravel()))
    return int((changes[1::2] - changes[::2]).max(initial=0))


def _halve(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _grow(region: np.ndarray, steps: int) -> np.ndarray:
    return cv2.dilate(region, np.ones((2 * steps + 1,) * 2, np.uint8))


def _shrink(region: np.ndarray, steps: int) -> np.ndarray:
    return cv2.erode(region, np.ones((2 * steps + 1,) * 2, np.uint8), borderValue=0)


def _largest_piece(is_part: np.ndarray) -> np.ndarray:
    """Without holes, and without anything thinner than 11 mm."""
    solid = _grow(_shrink(is_part.view(np.uint8), 3), 3)
    contour = largest_contour(solid)
    return solid if contour is None else cv2.fillPoly(np.zeros_like(solid), [contour], 1)
