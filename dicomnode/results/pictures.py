"""Views with their marks drawn, alone or hung together."""

import math
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dicomnode.exam import statements
from dicomnode.findings import Outline
from dicomnode.imaging.resampling import resize
from dicomnode.reading.dicom_view import DicomExam, DicomMark, DicomView
from dicomnode.reading.mammogram import read_mammogram
from dicomnode.results.captions import Caption, place_captions

PICTURE_MM = 0.25
MUSCLE_COLOUR = (90, 200, 140)
_WARNING, _TEXT = (255, 110, 100), (230, 230, 230)
_FONT, _LINE_HEIGHT, _PADDING = ImageFont.load_default(22), 28, 12
_CAPTION_FONT, _CAPTION_HEIGHT = ImageFont.load_default(28), 40
_NARROWEST_TEXT = 480
_ROOM_BESIDE_NIPPLE_MM = 30


class Picture:
    """A view cut to the breast's depth, with a right breast's chest wall on the right."""

    def __init__(self, view: DicomView) -> None:
        self._view = view
        self._whole_mm = view.geometry.upright_size_mm()
        on_left = view.anatomy.chest_wall_on_left
        self._mirrored = view.hangs_mirrored
        across = [x for x, _ in view.anatomy.breast]
        room = (0, _ROOM_BESIDE_NIPPLE_MM) if on_left else (-_ROOM_BESIDE_NIPPLE_MM, 0)
        bounds = np.add((min(across), max(across)), room).clip(0, self._whole_mm[0]) / PICTURE_MM
        self._left, self._right = bounds.round().astype(int).tolist()
        self.size = (self._right - self._left, round(self._whole_mm[1] / PICTURE_MM))

    def render(self) -> Image.Image:
        assert self._view.path
        pixels = read_mammogram(self._view.path, 0.75 * PICTURE_MM, self._view.geometry.stored_spacing).pixels
        pixels = resize(pixels, (self.size[1], round(self._whole_mm[0] / PICTURE_MM)))
        pixels = pixels[:, self._left : self._right][:, :: -1 if self._mirrored else 1]
        return Image.fromarray((255 * pixels / pixels.max()).astype(np.uint8))

    def place(self, outline: Outline) -> list[tuple[float, float]]:
        points = np.divide(outline, PICTURE_MM)
        points[:, 0] = self._right - points[:, 0] if self._mirrored else points[:, 0] - self._left
        return [(x, y) for x, y in points.round(1).tolist()]

    def captions(self, marks: list[DicomMark]) -> dict[DicomMark, Caption]:
        """They leave the top line to the view's name."""
        outlines = [np.array(self.place(mark.finding.outline)) for mark in marks]
        widths = [_CAPTION_FONT.getlength(mark.caption) + _PADDING for mark in marks]
        area = (0, _PADDING + _LINE_HEIGHT, *self.size)
        return dict(zip(marks, place_captions(outlines, widths, _CAPTION_HEIGHT, area), strict=True))

    def size_with(self, captions: dict[DicomMark, Caption]) -> tuple[int, int]:
        """Larger than the picture only where that has no room for them."""
        width, height = np.max([self.size, *(caption.box[2:] for caption in captions.values())], axis=0)
        return math.ceil(width), math.ceil(height)


def overlay(exam: DicomExam, view: DicomView) -> Image.Image:
    return _with_statements(_panel(exam, view), exam)


def hanging(exam: DicomExam) -> Image.Image:
    return _with_statements(hung_views(exam), exam)


def hung_views(exam: DicomExam) -> Image.Image:
    """Right and left back to back, MLO above CC."""
    rows = [[view and _panel(exam, view) for view in row] for row in hanging_rows(exam.views)]
    width = max(panel.width for row in rows for panel in row if panel)
    heights = [max(panel.height for panel in row if panel) for row in rows]
    sheet = Image.new("RGB", (2 * width + 4, sum(heights)))
    for index, (right_breast, left_breast) in enumerate(rows):
        top = sum(heights[:index])
        if right_breast:
            sheet.paste(right_breast, (width - right_breast.width, top))
        if left_breast:
            sheet.paste(left_breast, (width + 4, top))
    return sheet


def hanging_rows(views: Sequence[DicomView]) -> list[tuple[DicomView | None, DicomView | None]]:
    rows: list[tuple[DicomView | None, DicomView | None]] = []
    positions = {view.header.ViewPosition for view in views}
    for position in sorted(positions, key=lambda name: (name != "MLO", name != "CC", name)):
        alike = [view for view in views if view.header.ViewPosition == position]
        right = [view for view in alike if view.header.ImageLaterality == "R"]
        rows += zip_longest(right, [view for view in alike if view not in right])
    return rows


def _panel(exam: DicomExam, view: DicomView) -> Image.Image:
    if not view.is_analysed:
        return _text([f"{view.name}: NOT ANALYSED", view.reason or ""], _WARNING, _NARROWEST_TEXT)
    picture = Picture(view)
    captions = picture.captions(exam.marks(view))
    panel = Image.new("RGB", picture.size_with(captions))
    panel.paste(picture.render())
    draw = ImageDraw.Draw(panel)
    if view.anatomy.muscle:
        draw.polygon(picture.place(view.anatomy.muscle), outline=MUSCLE_COLOUR, width=2)
    if view.positioning:
        draw.line(picture.place(list(view.positioning.nipple_line)), MUSCLE_COLOUR, 1)
    for mark, caption in captions.items():
        outline = picture.place(mark.finding.outline)
        for colour, width in (("black", 4), (mark.marking.colour, 2)):  # the dark edge shows on dense tissue
            draw.line([*outline, outline[0]], colour, width, joint="curve")
            draw.line(caption.leader, colour, width - 1)
    for mark, caption in captions.items():  # last, so that no line crosses them
        colour = mark.marking.colour
        draw.text(caption.middle, mark.caption, colour, _CAPTION_FONT, anchor="mm", stroke_width=2, stroke_fill="black")
    on_right = view.header.ImageLaterality == "L"
    at = (panel.width - _PADDING if on_right else _PADDING, _PADDING)
    draw.text(at, view.name, _TEXT, _FONT, anchor="ra" if on_right else "la", stroke_width=2, stroke_fill="black")
    return panel


def _with_statements(picture: Image.Image, exam: DicomExam) -> Image.Image:
    """What the exam lacks stands above the picture, and the rest below."""
    width = max(picture.width, _NARROWEST_TEXT)
    above, below = _text(statements.gaps(exam), _WARNING, width), _text(statements.remarks(exam), _TEXT, width)
    sheet = Image.new("RGB", (width, above.height + picture.height + below.height))
    sheet.paste(above)
    sheet.paste(picture, ((width - picture.width) // 2, above.height))
    sheet.paste(below, (0, above.height + picture.height))
    return sheet


def _text(sentences: list[str], colour: tuple[int, int, int], width: int) -> Image.Image:
    lines = [line for each in sentences for line in _wrap(each, width - 2 * _PADDING)]
    block = Image.new("RGB", (width, len(lines) * _LINE_HEIGHT + 2 * _PADDING if lines else 0))
    for index, line in enumerate(lines):
        ImageDraw.Draw(block).text((_PADDING, _PADDING + index * _LINE_HEIGHT), line, colour, _FONT)
    return block


def _wrap(sentence: str, width: int) -> list[str]:
    """Letters differ in width, so the lines are measured."""
    characters = int(width / _FONT.getlength("n")) + 8
    while any(_FONT.getlength(line) > width for line in textwrap.wrap(sentence, characters)):
        characters -= 2
    return textwrap.wrap(sentence, characters)
