# Every stage in seconds, to test the plumbing. The model learns nothing.
data:
  speech: ${demo_corpus:}/speech
  noise: ${demo_corpus:}/noise
  responses: ${demo_corpus:}/responses
  simulated_rooms: 1
  valid_clips: 2
  test_clips: 3
  test_seconds: 2
train:
  steps: 4
  batch: 2
  clip_seconds: 1
  validations: 1
distill:
  teacher: cofilite
  steps: 2
  validations: 1
quantize:
  calibration_batches: 2
  steps: 2
  validations: 1
score:
  metrics: [pesq, stoi, si_sdr]
  workers: 1
