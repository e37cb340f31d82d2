# What CIFAR-10's classes have in common. A sensor's labels follow from its classes, not from looking at each image.

permissive:  # seeing this implies the class, or one of them
  - {view: image, sees: fuselage, class: airplane}
  - {view: image, sees: low cabin, class: automobile}
  - {view: image, sees: feathers, class: bird}
  - {view: image, sees: whiskers, class: cat}
  - {view: image, sees: antlers, class: deer}
  - {view: image, sees: muzzle, class: dog}
  - {view: image, sees: wet skin, class: frog}
  - {view: image, sees: mane, class: horse}
  - {view: image, sees: hull, class: ship}
  - {view: image, sees: cargo bed, class: truck}

preventative:  # the class implies seeing this
  - {view: image, sees: animal, classes: [bird, cat, deer, dog, frog, horse]}
  - {view: image, sees: vehicle, classes: [airplane, automobile, ship, truck]}
  - {view: image, sees: wings, classes: [airplane, bird]}
  - {view: image, sees: road wheels, classes: [automobile, truck]}
  - {view: image, sees: fur, classes: [cat, deer, dog, horse]}
  - {view: image, sees: hooves, classes: [deer, horse]}
  - {view: image, sees: paws, classes: [cat, dog]}
