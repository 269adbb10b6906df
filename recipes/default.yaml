train:
  validation_share: 0.1
  signs:
    examples: 24000
    frames: 900
    renders: 2000
    dense_trees: 160
    sparse_trees: 1024
    network_width: 32
    network_steps: 14000
