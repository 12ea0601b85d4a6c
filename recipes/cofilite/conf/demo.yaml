# The default: a few minutes on a laptop, on the small synthetic corpus in the package.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  responses: ${demo_corpus:}/responses
  held_out_share: 0.1
  simulated_rooms: 10
  valid_clips: 8
  test_clips: 24
  test_seconds: 4
train:
  max_time: 60s
  batch: 8
  clip_seconds: 1.5
  validations: 3
  optimiser:
    rate: 1.0e-2
distill:
  teacher: cofilite-large
  max_time: 12s
  validations: 1
quantize:
  calibration_batches: 10
  max_time: 12s
  validations: 1
