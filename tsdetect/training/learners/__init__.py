"""One learner for each stage."""
