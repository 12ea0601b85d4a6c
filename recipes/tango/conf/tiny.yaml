# Eight groups, for a microcontroller.
name: tango-tiny
train:
  model:
    groups: 8
