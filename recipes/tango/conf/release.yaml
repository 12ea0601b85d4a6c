# Made the shipped weights. Give it data.speech and data.noise.
train:
  steps: 3000
  batch: 32
  clip_seconds: 4
  validations: 1
  optimiser:
    rate: 1.0e-2
quantize:
  steps: 300
  calibration_batches: 10
  validations: 1
