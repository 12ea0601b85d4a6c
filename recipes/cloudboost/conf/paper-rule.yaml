# (a), (b) and (c), with the paper's rule of fusion.
train:
  model:
    edge:
      fusion: paper
      helped_leak: 0  # this rule needs a long memory
