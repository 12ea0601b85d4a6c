# Ablation 4: as 3, with RNNs that bring it near the paper's 90.8 k parameters, but far more MACs.
train:
  model:
    fusion_width: 0
    rnn_width: 73
