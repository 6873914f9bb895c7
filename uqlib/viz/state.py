"""The name under which `ExplorerState` was first released."""

from .explorer.state import ExplorerState

__all__ = ["ExplorerState"]
