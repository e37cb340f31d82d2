# Clean accuracy, PGD on the main model, and the adaptive figures to publish.
attacks:
  - clean
  - {id: pgd-4, attack: "pgd:eps=4/255,steps=40", threat: main}
  - {id: pgd-8, attack: "pgd:eps=8/255,steps=40", threat: main}
  - {id: pgd-16, attack: "pgd:eps=16/255,steps=40", threat: main}
  - {id: pgd-32, attack: "pgd:eps=32/255,steps=40", threat: main}
  - {id: strong-4, attack: "strong:eps=4/255", limit: 1000}
  - {id: strong-8, attack: "strong:eps=8/255", limit: 1000}
