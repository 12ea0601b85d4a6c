# Made the shipped weights, on one GPU. Give it data.speech, data.noise and data.responses.
data:
  valid_clips: 48
  test_seconds: 5
train:
  loss:
    type: se_core.training.perceptual.PerceptualLoss
  max_time: 520s
  batch: 64
  pool_hours: 8
  validations: 1
  compile: true
  optimiser:
    rate: 6.0e-3
    decay: 0.7
quantize:
  steps: 600
  calibration_batches: 12
  validations: 1
