"""KEMLP (Gürel et al., 2021): a main model and weak sensors, joined by logic rules in a factor graph."""
