# Made the shipped weights. Give it data.speech and data.noise.
data:
  simulated_rooms: 4000
  valid_clips: 36
  test_clips: 144
  more_test_clips: 48
  test_seconds: 6
train:
  compile: true
  pool_hours: 16
  steps: 2500
  batch: 32
  clip_seconds: 4
  validations: 1
  optimiser:
    rate: 1.0e-2
quantize:
  steps: 150
  calibration_batches: 4
  validations: 1
