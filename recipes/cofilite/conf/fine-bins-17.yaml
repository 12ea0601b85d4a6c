# Ablation 10: the fine path reaches 500 Hz.
train:
  model:
    fine_bins: 17
