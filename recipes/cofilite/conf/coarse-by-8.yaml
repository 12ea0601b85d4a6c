# Ablation 8: the coarse path keeps an eighth of the bins.
train:
  model:
    coarse_widths: [6, 6]
