# Seven kinds of attack, all made on the whole model: L-inf, the five unforeseen ones at their lower strength, and occlusion.
attacks:
  - {id: pgd-8, attack: "pgd:eps=8/255", limit: 1000}
  - {id: fog-256, attack: "fog:eps=256/255", limit: 1000}
  - {id: snow-0.25, attack: "snow:eps=0.25", limit: 1000}
  - {id: jpeg-0.125, attack: "jpeg:eps=0.125", limit: 1000}
  - {id: gabor-20, attack: "gabor:eps=20/255", limit: 1000}
  - {id: elastic-1.5, attack: "elastic:eps=1.5", limit: 1000}
  - {id: occlusion-7, attack: "occlusion:size=7", limit: 1000}
