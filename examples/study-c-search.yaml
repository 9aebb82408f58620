# Searches the training of study C's baseline network on all the training images, with augmentation,
# to beat its ensemble's 89.23% with one model.
# Follow it with: rung retrain study-c-search --all-data
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 6
epochs: 40
early_stopping: {grace: 10, reduction: 6}
parameters:
  data: cifar10
  test_size: 5000
  widths: {value: [32, 64, 128]}
  depth: 6
  batch_norm: true
  block_dropout: {min: 0.0, max: 0.1}
  dense: 128
  dense_batch_norm: true
  dropout: {min: 0.0, max: 0.3}
  optimizer: adamw
  lr: {min: 3e-3, max: 2e-2, log: true}
  weight_decay: {min: 0.05, max: 0.3, log: true}
  schedule: one_cycle
  label_smoothing: 0.1
  batch_size: 500
  augment: {crop: 4, flip: true}
