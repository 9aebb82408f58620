# Searches around the fast recipe on CIFAR-10, for a GPU. Follow it with:
#   rung retrain cifar10-fast --all-data
# A first rung at four epochs, because the recipe's early epochs say little about its last.
trainable: image
method: bayes
metric: {name: val_accuracy, goal: maximize}
trials: 9
epochs: 20
early_stopping: {grace: 4, reduction: 5}
start_with:
  - {lr: 0.24, momentum: 0.6, label_smoothing: 0.2}
parameters:
  data: cifar10
  recipe: fast
  lr: {min: 0.16, max: 0.32, log: true}
  momentum: {min: 0.5, max: 0.7}
  label_smoothing: {min: 0.15, max: 0.3}
