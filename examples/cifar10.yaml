# Searches a CNN's shape, optimiser, regularisation and augmentation on CIFAR-10. Meant for a GPU.
# On a CPU, shorten it: trials=9 epochs=3 parameters.train_size=2000 parameters.val_fraction=0.02
# `cifar10` is downloaded once. To use a local copy: parameters.data=./cifar10
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 64
epochs: 27
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  width_scale: {values: [1, 2]}
  depth: {values: [3, 6, 9]}
  batch_norm: true
  conv_bias: false
  dense: 256
  dropout: {min: 0.0, max: 0.5}
  optimizer: {values: [adamw, sgd]}
  momentum: {min: 0.8, max: 0.98, when: {optimizer: sgd}}
  lr: {min: 3e-4, max: 1e-1, log: true}
  weight_decay: {min: 1e-5, max: 1e-1, log: true}
  schedule: cosine
  batch_size: 256
  augment:
    crop: {values: [0, 2, 4]}
    flip: true
