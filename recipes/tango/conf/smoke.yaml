# Every stage in seconds, to test the plumbing. The model learns nothing.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  scene:
    positions: 1
  simulated_rooms: 2
  valid_clips: 1
  test_clips: 2
  more_test_clips: 1
  test_seconds: 1.5
  workers: 1
train:
  steps: 2
  batch: 1
  clip_seconds: 1
  validations: 1
distill:
  teacher: tango
  steps: 2
  validations: 1
quantize:
  calibration_batches: 2
  steps: 2
  validations: 1
score:
  workers: 1
