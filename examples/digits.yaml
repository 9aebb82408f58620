# A small CNN on scikit-learn's 8×8 digits. Nothing to download, and two cores are enough.
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 24
epochs: 9
early_stopping: asha
parameters:
  data: digits
  val_fraction: 0.2
  widths: {value: [16, 32]}
  dense: 64
  batch_norm: true
  schedule: cosine
  lr: {min: 3e-4, max: 3e-2, log: true}
  batch_size: {values: [32, 64, 128]}
  dropout: {min: 0.0, max: 0.5}
  weight_decay: {min: 1e-6, max: 1e-2, log: true}
