"""What a model listened to: LayerCAM maps, and their share on each engine event."""

from diag_core.explain.explanation import Explanation, explain_record
from diag_core.explain.shares import EventShare

__all__ = ["EventShare", "Explanation", "explain_record"]
