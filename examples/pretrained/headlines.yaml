# The top two blocks of MiniLM, on the sarcastic headlines of Misra and Arora (2023).
# It needs Rung's `pretrained` extra. Name your copy of the table with parameters.data=PATH.
trainable: text
metric: {name: val_accuracy, goal: maximize}
trials: 6
epochs: 2
parameters:
  data: ./headlines.csv
  text_column: headline
  label_column: is_sarcastic
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  unfreeze: 2
  lr: {min: 1e-3, max: 1e-2, log: true}
  schedule: linear
  warmup_epochs: 0.1
