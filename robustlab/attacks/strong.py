from robustlab.attacks.apgd import apgd
from robustlab.attacks.spaces import Norm
def strong(victim, images, labels, seed, *, eps: float, norm: Norm = "linf"):
    return apgd(victim, images, labels, seed, eps=eps, norm=norm, steps=10, targets=3, loss="margin")
