"""The papers' models, assembled from layers."""

from se_core.models.base import Estimate, Model
from se_core.models.cofilite import CoFiLite

__all__ = ["CoFiLite", "Estimate", "Model"]
