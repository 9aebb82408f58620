# Study B (Hojung Lim, 2026): batch size, learning rate and continued training on CIFAR-10, with a
# network of 815,018 parameters. Published: 89.71% on the test split after 100 epochs, and 89.34%
# after continuing that checkpoint for 50 more at batch 128. Over 50 epochs lr 0.001 is best, against
# 76.8% for 0.01 and 80.9% for 0.0001.
# Left open by the study, and chosen here: crops from 4 pixels of reflected padding, 5,000
# validation images, and batch 200 and the same halving for the 50-epoch runs. The baseline's first
# 50 epochs are the run at lr 0.001.
trainable: image
method: grid
metric: {name: val_accuracy, goal: maximize}
epochs: 100
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  depth: 6
  batch_norm: true
  feature_dropout: 0.5
  dense: 256
  dropout: 0.3
  optimizer: adam
  lr: 0.001
  weight_decay: 1e-4
  schedule: step
  decay_every: 33
  lr_decay: 0.5
  batch_size: 200
  augment: {crop: 4, flip: true}
variants:
  high-lr: {lr: 0.01, epochs: 50}
  low-lr: {lr: 0.0001, epochs: 50}
