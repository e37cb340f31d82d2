# Your own classes: --data.root names a folder with train/CLASS/ and test/CLASS/, and --rules your rules file.
extends: kemlp/gtsrb
data:
  name: folder
main:
  epochs: 12
sensors:
  width: 24
  batch_size: 128
  rate: 0.008
