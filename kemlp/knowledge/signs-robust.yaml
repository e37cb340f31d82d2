# The rules of signs.yaml, with a second sensor for each symbol that sees only the centre of the sign.

permissive:  # seeing this implies the class
  - {view: border, sees: octagon, class: Stop}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: triangle, class: Construction}
  - {view: content, sees: arrow right-down, class: Keep right}
  - {view: content, sees: arrow left-ahead, class: Turn left ahead}
  - {view: border, sees: red disc, class: Do not enter}
  - {view: content, sees: blank circle, class: No vehicles}
  - {view: content, sees: digits 50, class: Speed limit 50}
  - {view: border, sees: grey disc, class: End of limits}
  - {view: content, sees: digits 20, class: Speed limit 20}
  - {view: content, sees: digits 120, class: Speed limit 120}
  - {view: content, sees: word STOP, class: Stop}
  - {view: content, sees: yellow square, class: Priority road}
  - {view: content, sees: blank triangle, class: Yield}
  - {view: content, sees: worker, class: Construction}
  - {view: content, sees: white bar, class: Do not enter}
  - {view: content, sees: diagonal stripes, class: End of limits}
  - {view: centre, sees: arrow right-down, class: Keep right}
  - {view: centre, sees: arrow left-ahead, class: Turn left ahead}
  - {view: centre, sees: blank circle, class: No vehicles}
  - {view: centre, sees: digits 50, class: Speed limit 50}
  - {view: centre, sees: digits 20, class: Speed limit 20}
  - {view: centre, sees: digits 120, class: Speed limit 120}
  - {view: centre, sees: word STOP, class: Stop}
  - {view: centre, sees: yellow square, class: Priority road}
  - {view: centre, sees: blank triangle, class: Yield}
  - {view: centre, sees: worker, class: Construction}
  - {view: centre, sees: white bar, class: Do not enter}
  - {view: centre, sees: diagonal stripes, class: End of limits}

preventative:  # the class implies seeing this
  - {view: border, sees: octagon, class: Stop}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: triangle, class: Construction}
  - {view: border, sees: blue disc, classes: [Keep right, Turn left ahead]}
  - {view: border, sees: red disc, class: Do not enter}
  - {view: border, sees: red ring, classes: [No vehicles, Speed limit 50, Speed limit 20, Speed limit 120]}
  - {view: border, sees: grey disc, class: End of limits}
