# The whole study in small, on drawn signs. It needs no download, and its figures are synthetic.
study: semirobust
data:
  name: drawn-signs
backs: [3]
normal: {network: compact, width: 16, contrast: true, epochs: 4}
robust: {objective: pgd, adversary: {eps: 8/255, steps: 2}, epochs: 8}
trials: {objective: pgd, adversary: {eps: 8/255, steps: 2, ramp: 0}, count: 2, epochs: 3, tolerance: 1}
protocol: {limit: 240}
analysis: {rho: 360, linear: 2400, gamma: 120, features: 2048}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 240
