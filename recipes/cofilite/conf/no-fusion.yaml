# Ablation 3: both paths without CPF. The paper widens the RNNs by an unpublished amount.
train:
  model:
    fusion_width: 0
