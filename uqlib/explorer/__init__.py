"""The explorer. `state` owns the edits, `widget` wires controls to it, and explorer.js draws."""

from .state import ExplorerState
from .widget import Explorer, explore

__all__ = ["Explorer", "ExplorerState", "explore"]
