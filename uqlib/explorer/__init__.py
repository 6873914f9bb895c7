"""The explorer: `state` owns one image's edits, `album` many images, and js/ draws."""

from .state import ExplorerState
from .widget import Explorer, explore

__all__ = ["Explorer", "ExplorerState", "explore"]
