# (a), (b) and (c), with the corrected rule of fusion.
train:
  model:
    edge:
      fusion: corrected
