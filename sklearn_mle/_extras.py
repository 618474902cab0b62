"""Optional packages."""

from importlib import import_module
from typing import Any


def require(module: str, requirement: str) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. Install it with: pip install {requirement}"
        ) from error
