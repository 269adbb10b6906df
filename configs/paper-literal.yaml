# The settings of Zadrija, Krapac, Verbeek and Segvic, "Patch-level spatial layout for
# classification and weakly supervised localization": the last row of its tables 1 and 2. They need
# signs that fill about 1% of the picture. docs/papers.md gives the lines for the other rows.
features:
  patch_sizes: [16, 24, 32, 40]
  stride: 2  # Pixels of a 16 px patch: an eighth of it.
  colour: false
train:
  boxes: components
  images:
    salient_patches: 0
    words: 1024
    dimensions: 80
    samples: 400000
    em_rounds: 10
    soft: true
    normalisation: intra
    penalty: group
    folds: 10
    lambdas: [0.9, 0.8, 0.7, 0.6, 0.5]  # Lower ones keep too many words for pairs of them.
    patch_score: gradient
detect:
  gate: false
  verifier: fisher
  top_patches: 0
  naming: false
