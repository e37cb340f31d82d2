"""GTSRB's classes."""

NAMES = (
    "Speed limit 20", "Speed limit 30", "Speed limit 50", "Speed limit 60", "Speed limit 70", "Speed limit 80",
    "End of speed limit 80", "Speed limit 100", "Speed limit 120", "No passing", "No passing for trucks",
    "Priority at next junction", "Priority road", "Yield", "Stop", "No vehicles", "No trucks", "Do not enter",
    "General caution", "Curve left", "Curve right", "Double curve", "Bumpy road", "Slippery road", "Road narrows",
    "Construction", "Traffic signals", "Pedestrians", "Children crossing", "Bicycles crossing", "Ice or snow",
    "Wild animals", "End of limits", "Turn right ahead", "Turn left ahead", "Ahead only", "Straight or right",
    "Straight or left", "Keep right", "Keep left", "Roundabout", "End of no passing", "End of no passing for trucks",
)  # fmt: skip
"""By class id."""

KEMLP_IDS = (14, 12, 13, 25, 38, 34, 17, 15, 2, 32, 0, 8)
"""The KEMLP paper's twelve, in its authors' order."""
