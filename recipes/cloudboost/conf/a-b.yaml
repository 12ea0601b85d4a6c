# (a) and (b): FiLM too, but the filter gets nothing from the server.
train:
  model:
    edge:
      fusion: null
