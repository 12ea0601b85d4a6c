# Ablation 9: the coarse path keeps one in 32 of the bins.
train:
  model:
    coarse_widths: [6, 6, 6, 6]
