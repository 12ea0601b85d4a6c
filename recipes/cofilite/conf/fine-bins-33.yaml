# Ablation 11: the fine path reaches 1 kHz.
train:
  model:
    fine_bins: 33
