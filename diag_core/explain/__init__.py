"""Which engine event carries a model's evidence in a record, how much of it, and whether that stands a test."""

from diag_core.explain.explanation import Explanation, explain_record
from diag_core.explain.maps import METHODS, Map
from diag_core.explain.regions import Share
from diag_core.explain.wording import headline

__all__ = ["METHODS", "Explanation", "Map", "Share", "explain_record", "headline"]
