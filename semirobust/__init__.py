"""Subnetwork robustness: freeze a robust front, train the back, and measure how robustness carries over."""
