"""What is learnt, its file, and the upgrades from older files."""
