# Study E: dropout in a tiny text classifier. Published: with only 8 units dropout 0.25 does not
# help, as validation loss still climbs while training accuracy rises; the sizes matter more.
# Left open by the study, and chosen here: the sarcastic headlines of Misra and Arora (2023), 10,000
# words, embeddings of 16, 32 tokens, Adam at 0.001, batch 128, and a tenth each for validation and
# test. Name your copy of the table with: parameters.data=./sarcasm.csv
trainable: text
method: grid
metric: {name: val_loss, goal: minimize}
epochs: 100
parameters:
  data: sarcasm.csv
  text_column: headline
  label_column: is_sarcastic
  vocab_size: 10000
  max_tokens: 32
  embedding_dim: 16
  dense: 8
  optimizer: adam
  lr: 0.001
  batch_size: 128
  dropout: {values: [0.0, 0.25]}
variants:
  small-vocabulary: {vocab_size: 2000}
  narrow-embedding: {embedding_dim: 4}
  wide-layer: {dense: 24}
