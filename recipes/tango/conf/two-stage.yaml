# The original TANGO: each ear filters alone first, and sends the result.
train:
  model:
    variant: two-stage
    groups: null
    cues: false
