"""Metrics, tables and the HTML report. Needs the `score` extra, and no torch."""
