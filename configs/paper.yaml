# Zadrija, Krapac, Verbeek and Segvic's method with no network and no box, for frames in which signs
# are ten times smaller than in their paper. docs/papers.md measures each departure from
# paper-literal.yaml.
features:
  patch_sizes: [16, 22.6, 32, 45.2, 64]
  colour: false
train:
  boxes: votes
  images:
    salient_patches: 5000
    lambdas: [0.15]
  close_ups:
    views: 6
detect:
  gate: false
  verifier: fisher
  naming: false
