"""Files that a wheel holds inside the package, and a checkout beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent

SHIPPED_MODELS = _ROOT / "models"
SHIPPED_CONFIG = _ROOT / "config.toml"
