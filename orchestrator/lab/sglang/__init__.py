"""The orchestrator's practice server: a numpy speculative decoder with SGLang's flags, routes and logs.

It is not SGLang. It runs from a copy in a lab's folder, so all its imports of itself are relative.
"""

from .version import __version__

__all__ = ["__version__"]
