# Setting B: kemlp/gtsrb with LISA's US stop signs. It needs --data.lisa_root.
extends: kemlp/gtsrb
data:
  name: gtsrb-lisa
