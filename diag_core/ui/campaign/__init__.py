"""The views of the Campaign page."""
