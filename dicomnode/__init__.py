"""A mammography CAD node. Research software, not a medical device."""

__version__ = "0.3.0"
MANUFACTURER = "dicomnode"
