# Ablation 2: no coarse path, and so no fusion. The paper widens the RNNs by an unpublished amount.
train:
  model:
    coarse_widths: []
    fusion_width: 0
