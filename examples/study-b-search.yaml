# Searches the training of study B's network, to beat its 89.71% in well under its 100 epochs.
# Follow it with: rung retrain study-b-search --all-data
# The first rung is late because a one-cycle run is at its worst while its rate is high.
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 6
epochs: 40
early_stopping: {grace: 10, reduction: 6}
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  depth: 6
  batch_norm: true
  dense: 256
  feature_dropout: {min: 0.0, max: 0.3}
  optimizer: adamw
  lr: {min: 3e-3, max: 1e-2, log: true}
  weight_decay: {min: 0.05, max: 0.3, log: true}
  schedule: one_cycle
  label_smoothing: 0.1
  batch_size: 500
  augment: {crop: 4, flip: true}
