# For watching a model train. Too weak to publish.
attacks:
  - {id: pgd-8, attack: "pgd:eps=8/255,steps=10", limit: 256}
