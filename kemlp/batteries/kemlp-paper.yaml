# The 46 attacks of Gürel et al., "Knowledge Enhanced Machine Learning Pipeline against Diverse Adversarial Attacks"
# (ICML 2021). `paper` holds their accuracies, in percent, for a plain main model and its pipeline (Tables 1-4 and 6-9),
# and the best entry of the column among all seven main models and their pipelines.
attacks:
  - id: pgd-4
    attack: pgd:eps=4/255,steps=1000,step=1/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 67.31, pipeline: 85.39, best: 92.8}
      transfer-main: {main: 85.16, pipeline: 91.36, best: 95.88}
      transfer-pipeline: {main: 81.17, pipeline: 89.76, best: 95.88}
  - id: pgd-8
    attack: pgd:eps=8/255,steps=1000,step=1/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 43.13, pipeline: 71.76, best: 85.55}
      transfer-main: {main: 67.98, pipeline: 79.53, best: 90.66}
      transfer-pipeline: {main: 60.52, pipeline: 76.18, best: 89.61}
  - id: pgd-16
    attack: pgd:eps=16/255,steps=1000,step=1/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 13.50, pipeline: 48.89, best: 72.02}
      transfer-main: {main: 47.56, pipeline: 61.21, best: 81.4}
      transfer-pipeline: {main: 37.60, pipeline: 56.07, best: 78.06}
  - id: pgd-32
    attack: pgd:eps=32/255,steps=1000,step=1/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 3.63, pipeline: 26.13, best: 41.9}
      transfer-main: {main: 25.69, pipeline: 41.85, best: 73.2}
      transfer-pipeline: {main: 24.28, pipeline: 37.50, best: 70.09}
  - id: fog-256
    attack: fog:eps=256/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 59.65, pipeline: 76.95, best: 79.22}
      transfer-main: {main: 77.55, pipeline: 84.03, best: 84.26}
      transfer-pipeline: {main: 71.17, pipeline: 78.96, best: 80.4}
  - id: fog-512
    attack: fog:eps=512/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 34.18, pipeline: 62.83, best: 66.33}
      transfer-main: {main: 59.93, pipeline: 68.54, best: 69.08}
      transfer-pipeline: {main: 49.13, pipeline: 60.65, best: 64.4}
  - id: snow-0.25
    attack: snow:eps=0.25
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 56.58, pipeline: 78.94, best: 81.64}
      transfer-main: {main: 78.50, pipeline: 83.08, best: 83.74}
      transfer-pipeline: {main: 70.73, pipeline: 80.02, best: 82.46}
  - id: snow-0.75
    attack: snow:eps=0.75
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 24.54, pipeline: 53.22, best: 64.53}
      transfer-main: {main: 45.34, pipeline: 57.77, best: 62.58}
      transfer-pipeline: {main: 36.45, pipeline: 52.16, best: 59.75}
  - id: jpeg-0.125
    attack: jpeg:eps=0.125
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 55.74, pipeline: 79.63, best: 86.99}
      transfer-main: {main: 83.10, pipeline: 88.97, best: 91.8}
      transfer-pipeline: {main: 75.44, pipeline: 85.31, best: 90.84}
  - id: jpeg-0.25
    attack: jpeg:eps=0.25
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 27.01, pipeline: 63.40, best: 73.38}
      transfer-main: {main: 65.90, pipeline: 74.90, best: 82.77}
      transfer-pipeline: {main: 51.98, pipeline: 67.64, best: 80.92}
  - id: gabor-20
    attack: gabor:eps=20/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 57.25, pipeline: 80.17, best: 87.42}
      transfer-main: {main: 75.36, pipeline: 84.88, best: 91.56}
      transfer-pipeline: {main: 72.61, pipeline: 84.13, best: 90.92}
  - id: gabor-40
    attack: gabor:eps=40/255
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 32.41, pipeline: 65.20, best: 74.92}
      transfer-main: {main: 59.26, pipeline: 70.04, best: 83.44}
      transfer-pipeline: {main: 53.47, pipeline: 69.24, best: 82.23}
  - id: elastic-1.5
    attack: elastic:eps=1.5
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 44.78, pipeline: 69.34, best: 72.69}
      transfer-main: {main: 77.16, pipeline: 82.10, best: 87.96}
      transfer-pipeline: {main: 70.88, pipeline: 80.66, best: 88.17}
  - id: elastic-2.0
    attack: elastic:eps=2.0
    threat: [main, transfer-main, transfer-pipeline]
    paper:
      main: {main: 24.31, pipeline: 52.37, best: 57.51}
      transfer-main: {main: 57.64, pipeline: 66.69, best: 75.9}
      transfer-pipeline: {main: 54.53, pipeline: 67.80, best: 78.88}
  - id: fog-corruption
    attack: corruption:name=fog,severity=5
    paper:
      none: {main: 76.23, pipeline: 78.14, best: 78.14}
  - id: contrast-corruption
    attack: corruption:name=contrast,amount=0.1
    paper:
      none: {main: 57.61, pipeline: 72.43, best: 74.38}
  - id: brightness-corruption
    attack: corruption:name=brightness,amount=0.7
    paper:
      none: {main: 85.52, pipeline: 89.58, best: 89.58}
  - id: sticker
    attack: sticker
    paper:
      none: {main: 5, pipeline: 87.5, best: 100}
