# Made the shipped weights, on one GPU. Give it data.speech, data.noise and data.responses.
data:
  simulated_rooms: 2400
  valid_clips: 36
  test_clips: 150
  more_test_clips: 48
  test_seconds: 4
server:
  steps: 7000
  batch: 16
  pool_hours: 16
  validations: 2
  compile: true
  precision: bf16
train:
  steps: 2500
  batch: 16
  pool_hours: 16
  validations: 1
  compile: true
  precision: bf16
quantize:
  steps: 150
  validations: 1
