# The paper's B*: the single-node network comes last, and reads the front microphone.
train:
  model:
    variant: inverted-reference
    groups: null
    cues: false
