# The 24 rules of Gürel et al. (2021). Each bias that differs from the usual 20 is from the authors' code.

permissive:  # seeing this implies the class
  - {view: border, sees: octagon, class: Stop}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: triangle, class: Construction}
  - {view: content, sees: arrow right-down, class: Keep right}
  - {view: content, sees: arrow left-ahead, class: Turn left ahead}
  - {view: border, sees: red disc, class: Do not enter}
  - {view: content, sees: blank circle, class: No vehicles}
  - {view: content, sees: digits 50, class: Speed limit 50, number: 50}
  - {view: border, sees: grey disc, class: End of limits, bias: 5}
  - {view: content, sees: digits 20, class: Speed limit 20, number: 20}
  - {view: content, sees: digits 120, class: Speed limit 120, number: 120}

preventative:  # the class implies seeing this
  - {view: border, sees: octagon, class: Stop, bias: 100}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: triangle, class: Construction}
  - {view: border, sees: blue disc, classes: [Keep right, Turn left ahead]}
  - {view: border, sees: red disc, class: Do not enter, bias: 120}
  - {view: border, sees: red ring, classes: [No vehicles, Speed limit 50, Speed limit 20, Speed limit 120]}
  - {view: border, sees: grey disc, class: End of limits, bias: 60}
