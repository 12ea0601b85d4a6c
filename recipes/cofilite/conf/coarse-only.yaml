# Ablation 1: no fine path, and so no fusion. The paper widens the RNNs by an unpublished amount.
train:
  model:
    fine_widths: []
    fusion_width: 0
