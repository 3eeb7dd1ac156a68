from fleet import nn
from fleet._core import Variable
from fleet.vision.models._classifier import classify


class LeNet(nn.Layer):
    """For gray images of 28 by 28 pixels."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = nn.Sequential(
            *(nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2)),
            *(nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2)),
        )
        sizes = (400, 120), (120, 84), (84, num_classes)
        self.fc = nn.Sequential(*(nn.Linear(*pair) for pair in sizes)) if num_classes > 0 else None

    def forward(self, inputs: Variable) -> Variable:
        return classify(self.features(inputs), None, self.fc)
