# All 43 classes of GTSRB: each sign by its border, by the kind of thing that it shows, and by its own symbol.

permissive:  # seeing this implies the class
  - {view: border, sees: octagon, class: Stop}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: red disc, class: Do not enter}
  - {view: content, sees: digits 20, class: Speed limit 20}
  - {view: content, sees: digits 30, class: Speed limit 30}
  - {view: content, sees: digits 50, class: Speed limit 50}
  - {view: content, sees: digits 60, class: Speed limit 60}
  - {view: content, sees: digits 70, class: Speed limit 70}
  - {view: content, sees: digits 80, class: Speed limit 80}
  - {view: content, sees: struck-out 80, class: End of speed limit 80}
  - {view: content, sees: digits 100, class: Speed limit 100}
  - {view: content, sees: digits 120, class: Speed limit 120}
  - {view: content, sees: red car by black car, class: No passing}
  - {view: content, sees: red truck by black car, class: No passing for trucks}
  - {view: content, sees: crossroads arrow, class: Priority at next junction}
  - {view: content, sees: yellow square, class: Priority road}
  - {view: content, sees: blank triangle, class: Yield}
  - {view: content, sees: word STOP, class: Stop}
  - {view: content, sees: blank circle, class: No vehicles}
  - {view: content, sees: truck, class: No trucks}
  - {view: content, sees: white bar, class: Do not enter}
  - {view: content, sees: exclamation mark, class: General caution}
  - {view: content, sees: bend to the left, class: Curve left}
  - {view: content, sees: bend to the right, class: Curve right}
  - {view: content, sees: two bends, class: Double curve}
  - {view: content, sees: two bumps, class: Bumpy road}
  - {view: content, sees: skidding car, class: Slippery road}
  - {view: content, sees: narrowing lines, class: Road narrows}
  - {view: content, sees: worker, class: Construction}
  - {view: content, sees: three lights, class: Traffic signals}
  - {view: content, sees: walker, class: Pedestrians}
  - {view: content, sees: two children, class: Children crossing}
  - {view: content, sees: bicycle, class: Bicycles crossing}
  - {view: content, sees: snowflake, class: Ice or snow}
  - {view: content, sees: deer, class: Wild animals}
  - {view: content, sees: diagonal stripes, class: End of limits}
  - {view: content, sees: arrow right-ahead, class: Turn right ahead}
  - {view: content, sees: arrow left-ahead, class: Turn left ahead}
  - {view: content, sees: arrow up, class: Ahead only}
  - {view: content, sees: arrows up and right, class: Straight or right}
  - {view: content, sees: arrows up and left, class: Straight or left}
  - {view: content, sees: arrow right-down, class: Keep right}
  - {view: content, sees: arrow left-down, class: Keep left}
  - {view: content, sees: three circling arrows, class: Roundabout}
  - {view: content, sees: struck-out cars, class: End of no passing}
  - {view: content, sees: struck-out truck and car, class: End of no passing for trucks}
  - {view: centre, sees: digits 20, class: Speed limit 20}
  - {view: centre, sees: digits 30, class: Speed limit 30}
  - {view: centre, sees: digits 50, class: Speed limit 50}
  - {view: centre, sees: digits 60, class: Speed limit 60}
  - {view: centre, sees: digits 70, class: Speed limit 70}
  - {view: centre, sees: digits 80, class: Speed limit 80}
  - {view: centre, sees: struck-out 80, class: End of speed limit 80}
  - {view: centre, sees: digits 100, class: Speed limit 100}
  - {view: centre, sees: digits 120, class: Speed limit 120}
  - {view: centre, sees: red car by black car, class: No passing}
  - {view: centre, sees: red truck by black car, class: No passing for trucks}
  - {view: centre, sees: crossroads arrow, class: Priority at next junction}
  - {view: centre, sees: yellow square, class: Priority road}
  - {view: centre, sees: blank triangle, class: Yield}
  - {view: centre, sees: word STOP, class: Stop}
  - {view: centre, sees: blank circle, class: No vehicles}
  - {view: centre, sees: truck, class: No trucks}
  - {view: centre, sees: white bar, class: Do not enter}
  - {view: centre, sees: exclamation mark, class: General caution}
  - {view: centre, sees: bend to the left, class: Curve left}
  - {view: centre, sees: bend to the right, class: Curve right}
  - {view: centre, sees: two bends, class: Double curve}
  - {view: centre, sees: two bumps, class: Bumpy road}
  - {view: centre, sees: skidding car, class: Slippery road}
  - {view: centre, sees: narrowing lines, class: Road narrows}
  - {view: centre, sees: worker, class: Construction}
  - {view: centre, sees: three lights, class: Traffic signals}
  - {view: centre, sees: walker, class: Pedestrians}
  - {view: centre, sees: two children, class: Children crossing}
  - {view: centre, sees: bicycle, class: Bicycles crossing}
  - {view: centre, sees: snowflake, class: Ice or snow}
  - {view: centre, sees: deer, class: Wild animals}
  - {view: centre, sees: diagonal stripes, class: End of limits}
  - {view: centre, sees: arrow right-ahead, class: Turn right ahead}
  - {view: centre, sees: arrow left-ahead, class: Turn left ahead}
  - {view: centre, sees: arrow up, class: Ahead only}
  - {view: centre, sees: arrows up and right, class: Straight or right}
  - {view: centre, sees: arrows up and left, class: Straight or left}
  - {view: centre, sees: arrow right-down, class: Keep right}
  - {view: centre, sees: arrow left-down, class: Keep left}
  - {view: centre, sees: three circling arrows, class: Roundabout}
  - {view: centre, sees: struck-out cars, class: End of no passing}
  - {view: centre, sees: struck-out truck and car, class: End of no passing for trucks}

preventative:  # the class implies seeing this
  - {view: border, sees: octagon, class: Stop}
  - {view: border, sees: diamond, class: Priority road}
  - {view: border, sees: inverted triangle, class: Yield}
  - {view: border, sees: red disc, class: Do not enter}
  - view: border
    sees: triangle
    classes: [Priority at next junction, General caution, Curve left, Curve right, Double curve, Bumpy road,
              Slippery road, Road narrows, Construction, Traffic signals, Pedestrians, Children crossing,
              Bicycles crossing, Ice or snow, Wild animals]
  - view: border
    sees: blue disc
    classes: [Turn right ahead, Turn left ahead, Ahead only, Straight or right, Straight or left, Keep right,
              Keep left, Roundabout]
  - view: border
    sees: red ring
    classes: [Speed limit 20, Speed limit 30, Speed limit 50, Speed limit 60, Speed limit 70, Speed limit 80,
              Speed limit 100, Speed limit 120, No passing, No passing for trucks, No vehicles, No trucks]
  - view: border
    sees: grey disc
    classes: [End of speed limit 80, End of limits, End of no passing, End of no passing for trucks]
  - view: content
    sees: two digits
    classes: [Speed limit 20, Speed limit 30, Speed limit 50, Speed limit 60, Speed limit 70, Speed limit 80,
              End of speed limit 80]
  - {view: content, sees: three digits, classes: [Speed limit 100, Speed limit 120]}
  - view: content
    sees: two vehicles
    classes: [No passing, No passing for trucks, End of no passing, End of no passing for trucks]
  - {view: content, sees: people, classes: [Construction, Pedestrians, Children crossing]}
  - view: content
    sees: white arrows
    classes: [Turn right ahead, Turn left ahead, Ahead only, Straight or right, Straight or left, Keep right,
              Keep left, Roundabout]
  - {view: content, sees: winding road, classes: [Curve left, Curve right, Double curve]}
