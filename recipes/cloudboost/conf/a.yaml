# (a) alone: the network reads the server's estimate.
train:
  model:
    edge:
      film: null
      fusion: null
