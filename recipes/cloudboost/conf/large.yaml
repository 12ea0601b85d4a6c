# The paper's Large, which has no server.
train:
  model:
    edge:
      hidden: 192
      late_input: false
      film: null
      fusion: null
