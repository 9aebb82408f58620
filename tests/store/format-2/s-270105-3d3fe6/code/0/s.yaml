trainable: code_.py:train
metric: {name: score, goal: maximize}
trials: 4
epochs: 3
concurrency: 1
start_with: [{x: 0.5}, {x: 0.1}]
parameters:
  x: {min: 0.0, max: 1.0}
  shape: {values: [[1, 2], null]}
