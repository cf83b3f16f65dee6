"""A mammography CAD node. Research software, not a medical device."""

__version__ = "0.1.0"
MANUFACTURER = "dicomnode"
