# The budget of the README's comparison. As in the paper, no answer is lost.
train:
  model:
    outages: false
  steps: 250
  validations: 1
quantize:
  mode: none
