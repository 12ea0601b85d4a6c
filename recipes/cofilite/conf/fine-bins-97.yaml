# Ablation 12: the fine path reaches 3 kHz.
train:
  model:
    fine_bins: 97
