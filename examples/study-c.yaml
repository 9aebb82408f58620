# Study C (University of Tulsa): ablations of one CIFAR-10 network of 551,722 trainable parameters,
# on 25,000 training and 5,000 test images. Published test accuracy: 79.5% for the baseline, the
# figure beside each variant, and 86.38% for an ensemble of epochs-200, double-dense and
# double-two-stage (89.23% with all the data).
# Left open by the study, and chosen here: Adam at 0.001, batch 128, no augmentation, 5,000 further
# images for validation, every altered architecture, and double-two-stage's epochs.
trainable: image
method: grid
metric: {name: val_accuracy, goal: maximize}
epochs: 25
parameters:
  data: cifar10
  train_size: 25000
  test_size: 5000
  widths: {value: [32, 64, 128]}
  depth: 6
  batch_norm: true
  block_dropout: {value: [0.3, 0.5, 0.5]}
  dense: 128
  dense_batch_norm: true
  dropout: 0.5
  optimizer: adam
  lr: 0.001
  batch_size: 128
variants:
  epochs-50: {epochs: 50}  # 81.64
  epochs-100: {epochs: 100}  # 83.36
  epochs-200: {epochs: 200}  # 84.60
  two-stage: {epochs: 250, schedule: piecewise, milestones: [200]}  # 84.28
  one-pool: {block_dropout: 0, pools: 1}  # 74.40
  two-convolutions: {widths: [32], depth: 2, block_dropout: 0.3}  # 69.88
  four-convolutions: {widths: [32, 64], depth: 4, block_dropout: [0.3, 0.5]}  # 72.48
  other-kernels: {widths: [48, 96, 192], kernel_size: [5, 3, 1]}  # 72.56
  deep: {depth: 12}  # 70.66
  deep-dense: {depth: 12, dense: [256, 128]}  # 80.84
  deep-pool:  # 80.86
    {depth: 12, dense: [256, 128], widths: [32, 64, 128, 128], block_dropout: [0.3, 0.3, 0.5, 0.5]}
  bare: {batch_norm: false, block_dropout: 0, dense: [], dropout: 0}  # 77.56
  double-dense: {width_scale: 2, dense: [256, 128]}  # 78.96
  double-shallow: {width_scale: 2, dense: [256, 128], depth: 4}  # 76.72
  double-two-stage: {width_scale: 2, epochs: 75, schedule: piecewise, milestones: [60]}  # 84.48
