# Study D: depth and regularisation on CIFAR-10. Published test accuracy is beside each variant. The
# baseline, 8 layers for 20 epochs, has 87.43%; lr 0.01 is best, and lr 1 stays at chance.
# Left open by the study, and chosen here: three blocks of 32, 64 and 128 filters with no dense
# layer, momentum 0.9, batch 128, crops from 4 pixels of padding, 5,000 validation images, lr cut
# tenfold after epochs 40 and 60, dropout 0.3 before the output, and 8 layers for the lr and batch
# runs. Shortened: batch 1 takes a step for each image, so it gets one epoch.
trainable: image
method: grid
metric: {name: val_accuracy, goal: maximize}
epochs: 20
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  depth: 8
  batch_norm: true
  conv_bias: false
  dense: {value: []}
  optimizer: sgd
  lr: 0.01
  momentum: 0.9
  batch_size: 128
  augment: {crop: 4, flip: true}
variants:
  linear: {model: linear}
  layers-2: {depth: 2}  # 75.42
  layers-16: {depth: 16}  # 87.83
  layers-32: {depth: 32}  # 37.15
  layers-32-residual: {depth: 32, residual: true}  # what the author wanted to try next
  long: {depth: 16, epochs: 80, schedule: piecewise, milestones: [40, 60]}  # 90.77
  long-dropout:  # 91.36
    {depth: 16, epochs: 80, schedule: piecewise, milestones: [40, 60], dropout: 0.3}
  long-decay:  # 91.35
    {depth: 16, epochs: 80, schedule: piecewise, milestones: [40, 60], weight_decay: 1e-4}
  long-both:  # 91.41
    {depth: 16, epochs: 80, schedule: piecewise, milestones: [40, 60], dropout: 0.3, weight_decay: 1e-4}
  lr-1e-6: {lr: 1e-6}
  lr-1e-4: {lr: 1e-4}
  lr-1e-3: {lr: 1e-3}
  lr-1e-1: {lr: 0.1}
  lr-1: {lr: 1.0}
  batch-1: {batch_size: 1, epochs: 1}  # chance
  batch-64: {batch_size: 64}  # 87.01
  batch-256: {batch_size: 256}  # 84.66
