"""The five unforeseen attacks of Kang et al. (2019)."""
