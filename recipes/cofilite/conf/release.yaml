# Made the shipped weights, on one GPU. Give it data.speech, data.noise and data.responses.
data:
  valid_clips: 48
  test_seconds: 5
train:
  loss:
    type: se_core.training.perceptual.PerceptualLoss
  steps: 7700
  batch: 64
  pool_hours: 8
  validations: 1
  compile: true
  optimiser:
    rate: 6.0e-3
    decay: 0.7
quantize:
  mode: after  # it costs 0.001 PESQ, which leaves training nothing to win back
  calibration_batches: 12
