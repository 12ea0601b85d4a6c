# Made the shipped weights. Give it data.speech, data.noise and data.responses.
data:
  valid_clips: 48
  test_seconds: 5
train:
  max_time: 110m
  pool_hours: 8
  validations: 6
quantize:
  max_time: 5m
  validations: 2
