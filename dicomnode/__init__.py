"""A mammography CAD node. Research software, not a medical device."""

__version__ = "0.2.0"
MANUFACTURER = "dicomnode"
