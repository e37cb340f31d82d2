# Rules for a folder with the classes cherry, lemon and lime. They need --import own_knowledge.py.
permissive:
  - {view: image, sees: red skin, class: cherry, model: redness}
  - {view: colour, sees: yellow skin, class: lemon}
  - {view: colour, sees: green skin, class: lime}
preventative:
  - {view: edges, sees: dimpled peel, classes: [lemon, lime]}
