# The defaults are in force without this file. Copy it, and keep only the lines that you change.
# docs/settings.md describes every setting.
detect:
  threshold: 0.6
