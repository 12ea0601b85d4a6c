# Ablation 6: the fine path keeps a quarter of its bands.
train:
  model:
    fine_widths: [6, 6]
