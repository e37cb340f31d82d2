"""What a torchattacks user runs in place of `robustlab evaluate`: python -m benchmarks.peer_script RUN FOLDER DEVICE"""

import sys
from typing import Any

import torch
import torchattacks
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import robustlab

run, folder, device = sys.argv[1:]
model: Any = robustlab.load(run).to(device).requires_grad_(False)
data = datasets.ImageFolder(folder, transforms.ToTensor())
numbers = torch.tensor([model.class_names.index(name) for name in data.classes], device=device)
attack, robust = torchattacks.PGD(model, 8 / 255, 2 / 255, 100), 0
for images, classes in DataLoader(data, 250):
    images, labels = images.to(device), numbers[classes]
    robust += int(((model(attack(images, labels)).argmax(1) == labels) & (model(images).argmax(1) == labels)).sum())
print(robust / len(data))
