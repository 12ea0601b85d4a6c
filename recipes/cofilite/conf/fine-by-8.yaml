# Ablation 7: the fine path keeps an eighth of its bands.
train:
  model:
    fine_widths: [6, 6, 6]
