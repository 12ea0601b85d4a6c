# (a), (b) and (c), with the paper's rule of fusion.
train:
  model:
    edge:
      fusion: paper
