"""Tiny real-time speech enhancement, from a paper to a device."""
