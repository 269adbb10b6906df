"""Data sets, one learner per stage, and evaluation."""
