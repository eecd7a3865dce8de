"""What a model listened to, how much of its evidence each engine event carries, and whether that is true."""

from diag_core.explain.explanation import Explanation, explain_record
from diag_core.explain.methods import METHODS, Map
from diag_core.explain.shares import Share
from diag_core.explain.wording import headline

__all__ = ["METHODS", "Explanation", "Map", "Share", "explain_record", "headline"]
