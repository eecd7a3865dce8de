"""The views of the Cycle page."""
