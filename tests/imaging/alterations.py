"""Seeded changes of a sound mammogram: faults that must be named, and everyday variety that must not.

Each takes pixels from 0 to 1 with the chest wall on the left, the size of a pixel in mm, and a random generator.
"""

import cv2
import numpy as np


def _grid(pixels, mm):
    return np.indices(pixels.shape, np.float32) * mm


def _noise(pixels, rng, deviation):
    return deviation * rng.standard_normal(pixels.shape, np.float32)


def _tissue(pixels):
    return pixels > 0.15 * np.percentile(pixels, 99)


def _level(pixels):
    return np.median(pixels[_tissue(pixels)])


def _within_breast(pixels, rng, axis, low=0.15, high=0.85):
    """A row (axis 0) or a column with that share of the tissue before it."""
    return int(np.quantile(np.nonzero(_tissue(pixels))[axis], rng.uniform(low, high)))


def _ellipse(pixels, mm, centre, radii):
    """Less than 1 inside."""
    y, x = _grid(pixels, mm)
    return np.hypot((y - centre[0]) / radii[0], (x - centre[1]) / radii[1])


def _painted(pixels, rng, axis, part, noise=0.0):
    changed = pixels.copy()
    lines = np.moveaxis(changed, axis, 0)[part]
    lines[:] = rng.choice([0, 0, 1, 0.5, _level(pixels), rng.random()]) + _noise(lines, rng, noise)
    return changed


def band(pixels, mm, rng, noise=0.0):
    axis = rng.integers(2)
    start = _within_breast(pixels, rng, axis)
    return _painted(pixels, rng, axis, np.s_[start : start + round(2 * 20 ** rng.random() / mm)], noise)


def dead_line(pixels, mm, rng):
    axis = rng.integers(2)
    changed, start = pixels.copy(), _within_breast(pixels, rng, axis)
    np.moveaxis(changed, axis, 0)[start : start + round(rng.uniform(0.3, 1.5) / mm)] = rng.integers(2)
    return changed


def noisy_band(pixels, mm, rng):
    return band(pixels, mm, rng, rng.uniform(0.002, 0.03))


def blank_end(pixels, mm, rng):
    axis = rng.integers(2)
    cut = _within_breast(pixels, rng, axis, 0.2, 0.9)
    return _painted(pixels, rng, axis, np.s_[:cut] if axis == 0 and rng.random() < 0.3 else np.s_[cut:])


def blank_tile(pixels, mm, rng):
    top, left = (_within_breast(pixels, rng, axis, 0.2, 0.5) for axis in (0, 1))
    changed, side = pixels.copy(), round(rng.uniform(18, 50) / mm)
    changed[top : top + side, left : left + side] = rng.choice([0, 0.5, 1])
    return changed


def repeated_row(pixels, mm, rng):
    changed, start = pixels.copy(), _within_breast(pixels, rng, 0)
    changed[start : start + round(rng.uniform(8, 100) / mm)] = pixels[start]
    return changed


def shifted_rows(pixels, mm, rng):
    start = _within_breast(pixels, rng, 0)
    return np.vstack([pixels[:start], np.roll(pixels[start:], round(rng.uniform(15, 150) / mm), axis=1)])


def striped_rows(pixels, mm, rng):
    """What follows an error in a predictive stream."""
    changed, start = pixels.copy(), _within_breast(pixels, rng, 0)
    changed[start:] += np.cumsum(_noise(pixels[start:, :1], rng, rng.uniform(0.02, 0.2)), axis=0)
    return changed % 1


def swapped_bytes(pixels, mm, rng):
    return (
        np.rint((pixels + _noise(pixels, rng, 0.002) * (pixels > 0)).clip(0, 1) * 4095).astype("u2").byteswap() / 65535
    )


def negative(pixels, mm, rng):
    return 0.98 - 0.95 * pixels + _noise(pixels, rng, 0.0003 * 100 ** rng.random())


def hard_window(pixels, mm, rng):
    """Applied before the image was sent, so that most of the breast is white."""
    return pixels / np.quantile(pixels[_tissue(pixels)], rng.uniform(0.1, 0.4))


def two_breasts(pixels, mm, rng):
    scale = rng.uniform(0.75, 1)
    other = cv2.warpAffine(pixels, np.eye(2, 3) * scale, pixels.shape[::-1])[:, ::-1] * rng.uniform(0.8, 1)
    pair = [other, pixels] if rng.random() < 0.5 else [pixels, other[:, :: rng.choice([-1, 1])]]
    return np.hstack(pair)


def implant(pixels, mm, rng):
    rows, columns = np.nonzero(_tissue(pixels))
    depth = np.quantile(columns, 0.98) * mm
    radii = max(30, rng.uniform(0.22, 0.33) * np.ptp(rows) * mm), max(25, rng.uniform(0.5, 0.75) * depth)
    reach = _ellipse(pixels, mm, (rows[columns > 0.7 * depth / mm].mean() * mm, rng.uniform(0, 8)), radii)
    cover = ((1 - reach) * radii[1] / rng.uniform(0.3, 2)).clip(0, 1)
    dome = rng.uniform(0.92, 1) - rng.uniform(0, 0.05) * reach**2
    return 0.8 * pixels * (1 - cover) + cover * (dome + _noise(pixels, rng, rng.choice([0, 0.003, 0.01])))


def chest(pixels, mm, rng):
    y, x = _grid(pixels, mm)
    height, width = y.max(), x.max()
    body = 0.7 * (1 - np.abs((2 * x / width - 1) / rng.uniform(0.8, 1.2)) ** 6).clip(0)
    body *= (y > rng.uniform(0, 0.15) * height) | (np.abs(x / width - 0.5) < 0.12)
    for side in (0.3, 0.7):
        lung = _ellipse(pixels, mm, (0.48 * height, side * width), (0.32 * height, 0.15 * width)) < 1
        body -= rng.uniform(0.35, 0.55) * cv2.GaussianBlur(lung.astype(np.float32), (0, 0), 3 / mm)
    ribs = 0.05 * np.sin((y - 0.002 * (x - width / 2) ** 2) / 3.5)
    texture = cv2.GaussianBlur(_noise(pixels, rng, 0.1 / mm), (0, 0), 1.5 / mm)
    return (body + ribs + texture + _noise(pixels, rng, 0.01)) * (body > 0)


def phantom(pixels, mm, rng):
    """A block or a half disc of plastic with a few test objects."""
    y, x = _grid(pixels, mm)
    middle, radius = y.max() / 2, rng.uniform(45, 80)
    block = (np.abs(y - middle) < radius) & (np.abs(x - rng.choice([50, 50, 75])) < 51)
    shape = block if rng.random() < 0.6 else _ellipse(pixels, mm, (middle, 0), (radius, 100)) < 1
    inserts = 0.05 * ((np.abs(y - middle) < 35) & (np.abs(x - 50) < 35))
    for _ in range(12):
        centre, size = rng.uniform(-30, 30, 2) + (middle, 50), rng.uniform(1, 6)
        inserts += rng.uniform(0.02, 0.2) * (_ellipse(pixels, mm, centre, (size, size)) < 1)
    return shape * (rng.uniform(0.3, 0.7) + inserts + _noise(pixels, rng, rng.uniform(0.002, 0.04)))


def noise(pixels, mm, rng):
    grain = cv2.GaussianBlur(_noise(pixels, rng, 1), (0, 0), rng.choice([0.1, 0.1, 1, 5]) / mm)
    return (0.5 + 0.15 * grain / grain.std()) * (_tissue(pixels) if rng.random() < 0.2 and grain.std() > 0.3 else 1)


def flat_field(pixels, mm, rng):
    y, x = _grid(pixels, mm)
    heel = rng.uniform(-0.3, 0.3) * x / x.max() - rng.uniform(0, 0.1) * (2 * y / y.max() - 1) ** 2
    field = 0.5 + heel + _noise(pixels, rng, rng.uniform(0.001, 0.02))
    return field * (x < rng.choice([0.8, 2]) * x.max())


def label(pixels, mm, rng):
    changed, (rows, columns) = (255 * pixels).astype(np.uint8), pixels.shape
    if rng.random() < 0.5:
        changed[rows - round(30 / mm) : rows - round(8 / mm), columns - round(50 / mm) : columns - round(5 / mm)] = 255
    for line in range(1, 4):
        where = (columns - round(60 / mm), round(12 * line / mm))
        cv2.putText(changed, "L MLO 28kV", where, cv2.FONT_HERSHEY_SIMPLEX, 0.3 / mm, 255, round(1 / mm))
    return pixels + (changed == 255)


def clips(pixels, mm, rng):
    """Surgical clips, a wire, and at times a pacemaker."""
    metal = np.zeros(pixels.shape, np.uint8)
    for length in (*rng.uniform(2, 8, 6), rng.choice([0, 70])):
        start = np.array([_within_breast(pixels, rng, axis) for axis in (1, 0)])
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, 7)])
        end = start + length / mm * np.array([np.cos(angle), np.sin(angle)])
        cv2.line(metal, start.tolist(), end.astype(int).tolist(), 1, max(1, round(0.6 / mm)))
    if rng.random() < 0.3:
        metal |= _ellipse(pixels, mm, (30, 10), (24, 20)) < 1
    return pixels + metal


def paddle_edges(pixels, mm, rng):
    y, x = _grid(pixels, mm)
    from_border = np.minimum(np.minimum(y, y.max() - y), x.max() - x)
    inset = rng.uniform(0, 14)
    return pixels + rng.uniform(0.05, 0.4) * ((from_border > inset) & (from_border < inset + rng.uniform(0.5, 4)))


def collimated(pixels, mm, rng):
    margin = round(rng.uniform(1, 9) / mm)
    return np.pad(pixels[margin:-margin, :-margin], ((margin, margin), (0, margin)), constant_values=rng.integers(2))


def fold(pixels, mm, rng):
    """The abdomen, or the other breast in the cleavage."""
    reach = _ellipse(pixels, mm, (rng.choice([0, len(pixels) * mm]), 0), rng.uniform(15, 45, 2))
    texture = cv2.GaussianBlur(_noise(pixels, rng, 0.05 / mm), (0, 0), 1 / mm)
    return np.maximum(pixels, (1 - reach**4).clip(0) ** 0.5 * (rng.uniform(0.8, 1.3) * _level(pixels) + texture))


def other_size(pixels, mm, rng):
    """On the same detector, which the largest overflow."""
    scale = rng.choice([0.6, 0.75, 1.25, 1.5])
    matrix = np.array([[scale, 0, 0], [0, scale, max(scale - 1, 0) * -len(pixels) / 2]])
    return cv2.warpAffine(pixels, matrix, pixels.shape[::-1])


def unprocessed(pixels, mm, rng):
    """The breast thins towards the skin, the tissue has little contrast, and the air is noisy and uneven."""
    tissue = cv2.blur(pixels, (round(5 / mm),) * 2) > 0.04 * _level(pixels)
    depth = cv2.distanceTransform(tissue.view(np.uint8), cv2.DIST_L2, 5) * mm
    thickness = np.sqrt(1 - (1 - (depth / rng.uniform(8, 25)).clip(0, 1)) ** 2)
    heel = rng.uniform(0, 0.02) * np.linspace(0, 1, pixels.shape[1])
    return 0.05 + heel + thickness * (0.4 + rng.uniform(0.15, 0.4) * pixels) + _noise(pixels, rng, 0.002)


def other_contrast(pixels, mm, rng):
    if rng.random() < 0.5:
        return pixels ** rng.choice([0.6, 1.6])
    return 1 / (1 + np.exp(-6 * (pixels - _level(pixels))))


def low_dose(pixels, mm, rng):
    return pixels + _noise(pixels, rng, 0.004 / mm) * (pixels > 0.02 if rng.random() < 0.5 else 1)


FAULTS = (
    *(band, dead_line, noisy_band, blank_end, blank_tile, repeated_row, shifted_rows, striped_rows, swapped_bytes),
    *(negative, hard_window, two_breasts, implant, chest, phantom, noise, flat_field),
)
VARIETY = (label, clips, paddle_edges, collimated, fold, other_size, unprocessed, other_contrast, low_dose)


def altered(change, pixels, mm, seed):
    """Of either side."""
    rng = np.random.default_rng(seed)
    changed = change(pixels, mm, rng).clip(0, 1).astype(np.float32)
    return np.ascontiguousarray(changed[:, :: rng.choice([-1, 1])])
