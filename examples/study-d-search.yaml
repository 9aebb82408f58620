# Searches the training of a plain network like study D's, to beat its 91.41% in half its epochs.
# Follow it with: rung retrain study-d-search --all-data
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 6
epochs: 40
early_stopping: {grace: 10, reduction: 6}
parameters:
  data: cifar10
  widths: {value: [64, 128, 256]}
  depth: {values: [6, 8]}
  batch_norm: true
  conv_bias: false
  global_pool: true
  dense: {value: []}
  optimizer: sgd
  momentum: 0.9
  nesterov: true
  lr: {min: 0.1, max: 0.5, log: true}
  weight_decay: {min: 3e-4, max: 1e-3, log: true}
  schedule: one_cycle
  label_smoothing: 0.1
  batch_size: 500
  augment: {crop: 4, flip: true}
