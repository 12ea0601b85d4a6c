"""Cloud-boosted speech enhancement (Fan et al., arXiv 2608.07423).

A tiny network on the edge steers a Wiener filter over an array. A large one on a server hears the
same array, and its help arrives some frames late, if at all.
"""

from se_core.models.cloudboost.edge import TinyGRU
from se_core.models.cloudboost.guided import GuidedSpatialNet
from se_core.models.cloudboost.spatialnet import SpatialNet
from se_core.models.cloudboost.system import CloudBoost, load_system

__all__ = ["CloudBoost", "GuidedSpatialNet", "SpatialNet", "TinyGRU", "load_system"]
