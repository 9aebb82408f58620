# Study A: learning rate against dropout on CIFAR-10. Published: lr 0.001 with dropout 0.5 is best,
# at about 70%; lr 0.01 stays at 10 to 20%; dropout 0.3 overfits and 0.7 underfits.
# Left open by the study, and chosen here: Adam, batch 128, 30 epochs, padded convolutions,
# standardised pixels, 5,000 validation images.
trainable: image
method: grid
metric: {name: val_accuracy, goal: maximize}
epochs: 30
parameters:
  data: cifar10
  widths: {value: [32, 64, 128]}
  dense: 128
  optimizer: adam
  batch_size: 128
  lr: {values: [0.01, 0.001, 0.0001]}
  dropout: {values: [0.3, 0.5, 0.7]}
