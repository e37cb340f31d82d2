# What Imagenette's classes show. Classes are ImageNet's folder names: tench, English springer, cassette player,
# chain saw, church, French horn, garbage truck, gas pump, golf ball and parachute, in the order of the first ten rules.

permissive:  # seeing this implies the class
  - {view: image, sees: fins, class: n01440764}
  - {view: image, sees: long furry ears, class: n02102040}
  - {view: image, sees: tape deck, class: n02979186}
  - {view: image, sees: toothed bar, class: n03000684}
  - {view: image, sees: steeple or nave, class: n03028079}
  - {view: image, sees: coiled brass tube, class: n03394916}
  - {view: image, sees: refuse hopper, class: n03417042}
  - {view: image, sees: fuel nozzle, class: n03425413}
  - {view: image, sees: dimples, class: n03445777}
  - {view: image, sees: canopy and lines, class: n03888257}

preventative:  # the class implies seeing this
  - {view: image, sees: animal, classes: [n01440764, n02102040]}
  - {view: image, sees: machine, classes: [n02979186, n03000684, n03417042, n03425413]}
  - {view: image, sees: engine, classes: [n03000684, n03417042]}
  - {view: image, sees: buttons or dials, classes: [n02979186, n03425413]}
  - {view: image, sees: makes music, classes: [n02979186, n03394916]}
  - {view: image, sees: taller than a person, classes: [n03028079, n03417042, n03425413, n03888257]}
  - {view: image, sees: rounded outline, classes: [n03394916, n03445777, n03888257]}
