# A new head on a frozen ResNet-18, for a folder of photos: photos/cat/1.jpg, photos/dog/1.jpg ...
# It needs Rung's `pretrained` extra. Name your folder with parameters.data=PATH.
trainable: image
metric: {name: val_accuracy, goal: maximize}
trials: 32
epochs: 9
parameters:
  data: ./photos
  pretrained: timm/resnet18.a1_in1k
  lr: {min: 1e-4, max: 3e-2, log: true}
  dropout: {min: 0.0, max: 0.5}
  weight_decay: {min: 1e-6, max: 1e-2, log: true}
