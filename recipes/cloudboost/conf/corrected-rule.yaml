# (a), (b) and (c), with the corrected rule of fusion.
train:
  model:
    edge:
      fusion: corrected
      helped_leak: 0  # this rule needs a long memory
