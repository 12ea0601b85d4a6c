"""Recipes: their settings, their numbered stages, and the runner."""

from se_core.stages.stage import stage

__all__ = ["stage"]
