# The whole study in small, on drawn signs. It needs no download, and its figures are synthetic.
study: semirobust
data:
  name: drawn-signs
backs: [3]
normal: {network: compact, width: 16, contrast: true, epochs: 4, balance: 0.5, augment: &augment {warp: 0.1, light: 0.3}}
robust: {objective: pgd, adversary: {eps: 8/255, steps: 2}, epochs: 8, balance: 0.5, augment: *augment}
trials: {balance: 0.5, augment: *augment, objective: pgd, adversary: {eps: 8/255, steps: 2, ramp: 0}, count: 2, epochs: 3, tolerance: 1}
protocol: {limit: 240}
analysis: {rho: 360, linear: 2400, gamma: 120, features: 2048}
evaluation:
  attacks: ["strong:eps=8/255"]
  limit: 240
