defaults:
  - cab
  - ca
