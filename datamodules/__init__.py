"""Data sets as LightningDataModules. Recipes name them through the `robustlab.datamodules` entry points."""
