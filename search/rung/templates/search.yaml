# yaml-language-server: $schema=rung.schema.json
trainable: trainable.py:Classifier
metric: {name: val_accuracy, goal: maximize}
method: bayes
trials: 16
epochs: 9
parameters:
  lr: {min: 1e-4, max: 1e-1, log: true}
  width: {values: [32, 64, 128]}
  dropout: {min: 0.0, max: 0.5}
  batch_size: 64
