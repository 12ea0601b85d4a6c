# The paper's B†: the single-node network comes last, and reads the first filter's output.
train:
  model:
    variant: inverted
    groups: null
    cues: false
