"""The paper's first round: from image labels to boxes."""
