"""Limits on one object, all well above what devices send."""

MOST_PIXELS = 80_000_000  # a 24 x 30 cm detector at 50 um has 29 million
LARGEST_MAMMOGRAM_BYTES = 256 * 2**20  # as received, and once inflated
LARGEST_HEADER_BYTES = 64 * 2**20
LARGEST_ATTRIBUTE_BYTES = 2**20  # of those that are used; private ones may be larger
MOST_HEADER_READS = 300_000  # about 100,000 attributes
SPACING_RANGE_MM = (0.02, 0.5)
LONGEST_SIDE_MM = 600
