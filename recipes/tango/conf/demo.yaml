# The default: a few minutes on a laptop, on the small synthetic corpus in the package.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  held_out_share: 0.1
  scene:
    positions: 1  # one place for noise in each room, which makes mixing cheaper
  simulated_rooms: 100
  valid_clips: 6
  test_clips: 12
  more_test_clips: 4
  test_seconds: 4
train:
  max_time: 90s
  batch: 4
  clip_seconds: 1.5
  validations: 2
  optimiser:
    rate: 1.0e-2
distill:
  teacher: tango
  max_time: 12s
  validations: 1
quantize:
  calibration_batches: 5
  max_time: 12s
  validations: 1
