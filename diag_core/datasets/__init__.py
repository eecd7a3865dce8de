"""Manifests, windows and splits."""
