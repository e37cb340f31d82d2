"""What the columns of a KEMLP pipeline's tables mean."""

_RATES = {"truth rate": "says yes when it should", "false rate": "says yes when it should not"}
COLUMNS = {
    "main model's weight": "What the main model's vote adds to its class's score.",
    "mean rule weight": "What one rule adds or takes away, on average.",
    "rules": "The number of rules.",
    "sensors": "The number of sensors. One sensor may serve several rules.",
    "rule": "The implication that the rule states.",
    "kind": "permissive: seeing the feature implies the class. preventative: the class implies seeing it.",
    "weight": "What the rule adds to its class's score when it holds, or takes away when it is broken.",
    "sensor": "The view that the sensor is shown, and the feature that it looks for.",
    **{name.replace(" ", "_"): f"How often the sensor {text}, on clean images." for name, text in _RATES.items()},
    **{f"attacked_{name.replace(' ', '_')}": f"How often it {text}, under attack." for name, text in _RATES.items()},
    **{
        f"{name}, {images}": f"How often the sensor {text}, on {images} images."
        for name, text in _RATES.items()
        for images in ("clean", "attacked")
    },
    "validation images": "How many the theory was measured on.",
    "made on": "The model that the attack was made on.",
    "worst case": "Whether these figures may be published as robust accuracy.",
    "class": "The class that is told from all the others.",
    "least margin (Lemma 1)": "The lower bound on the weighted vote's expected margin.",
    "Theorem 1": "A lower bound on the closed-form vote's accuracy, if sensors err independently.",
    "closed form, if independent": "That vote's exact accuracy, if they do.",
    "closed form, measured": "That vote's accuracy on the images.",
    "Corollary 1": "A lower bound on the accuracy of the sensors' majority, if they err independently.",
    "sensors' majority, measured": "That majority's accuracy on the images.",
    "gamma (Theorem 2)": "How much more often the sensors are right than wrong, combined.",
    "needs": "The gamma above which a majority with the sensors is proved to beat the main model.",
    "majority, measured": "The accuracy of a majority of the sensors and the main model.",
    "main model, measured": "The main model's accuracy on this yes-or-no question.",
    "closed-form weight": "The rule's best weight, if sensors err independently.",
    **{
        f"{title}, {images}": f"The mean correlation of errors between sensors of {title}, on {images} images."
        for title in ("one view", "different views")
        for images in ("clean", "attacked")
    },
}
