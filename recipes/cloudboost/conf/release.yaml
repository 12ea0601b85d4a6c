# Made the shipped weights, on one GPU. Give it data.speech, data.noise and data.responses.
data:
  simulated_rooms: 2400
  valid_clips: 36
  test_clips: 150
  more_test_clips: 48
  test_seconds: 4
server:
  steps: 3592  # as the shipped server
  batch: 16
  pool_hours: 16
  validations: 2
  compile: true
  precision: bf16
train:
  steps: 2400
  batch: 16
  pool_hours: 16
  validations: 1
  compile: true
  precision: bf16
quantize:
  mode: after
  calibration_batches: 3
