# Answers come 16 frames late.
train:
  model:
    edge:
      delay: 16
