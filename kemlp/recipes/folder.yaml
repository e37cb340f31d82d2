# Your own classes: --data.root names a folder with train/CLASS/ and test/CLASS/, and --rules your rules file.
extends: kemlp/gtsrb
data:
  name: folder
