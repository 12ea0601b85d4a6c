"""TANGO for two hearing aids (Benslimane et al., arXiv 2607.08645).

Small networks estimate masks, the masks steer spatial filters, and each ear sends the other a
single signal.
"""

from se_core.models.tango.binaural import Tango
from se_core.models.tango.ear import Ear

__all__ = ["Ear", "Tango"]
