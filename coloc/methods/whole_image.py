"""The box around the whole image: what any method has to beat."""

from coloc import images
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.methods.base import WHOLE, Group, Method, Model


class Everything(Model):
    def predict(self, photo: Photo) -> Detections:
        return Detections.predicted(images.shape(photo.source)[0], WHOLE, 1)


class WholeImage(Method):
    def fit(self, group: Group) -> Model:
        return Everything()
