# A Lightning module, reporting through Ray Tune's own callback. Needs: pip install lightning
name: lightning
trainable: train.py:train
metric: {name: val_loss, goal: minimize}
trials: 12
epochs: 9
parameters:
  lr: {min: 1e-4, max: 1e-1, log: true}
  hidden: {values: [16, 64]}
