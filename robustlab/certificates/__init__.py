"""Proofs that no attack of some kind can change an answer. They are named by SPECs, as attacks are."""
