# For pipelines that take a tenth of a second an image.
attacks:
  - {id: pgd-8, attack: "pgd:eps=8/255,steps=40", threat: main, limit: 1000}
  - {id: strong-8, attack: "strong:eps=8/255", limit: 200}
