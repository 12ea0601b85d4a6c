# The budget of the README's comparison: a few minutes on a CPU. As in the paper, no answer is lost.
train:
  model:
    edge:
      helped_leak: 0
    outages: false
  steps: 60
  batch: 3
  pool_hours: 1
  validations: 1
quantize:
  mode: none
