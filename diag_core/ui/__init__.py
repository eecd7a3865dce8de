"""Widgets that pages share. The only package here that imports Streamlit."""
