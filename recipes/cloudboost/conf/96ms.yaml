# Answers come 12 frames late.
train:
  model:
    edge:
      delay: 12
