# What study A's authors wanted next: a Bayesian search of their network, with L2, batch norm and
# crop, rotation and colour-jitter augmentation. For random search, add: method=random
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 18
epochs: 27
start_with:
  - {lr: 0.001, dropout: 0.5}
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  dense: 128
  optimizer: adam
  batch_size: 128
  lr: {min: 1e-4, max: 1e-2, log: true}
  dropout: {min: 0.1, max: 0.7}
  weight_decay: {min: 1e-6, max: 1e-3, log: true}
  batch_norm: {values: [false, true]}
  augment:
    flip: true
    crop: {values: [0, 2, 4]}
    rotate: {values: [0, 15]}
    color_jitter: {values: [0.0, 0.2]}
