# TinyGRU + MCWF, trained without a server.
train:
  model:
    edge:
      late_input: false
      film: null
      fusion: null
