"""Random changes to training images, for a backbone that trains. The one module here that needs torch."""

from torchvision.transforms import v2


def mild_augmentation(size: int) -> v2.Transform:
    """A crop and a change of light. No flip: it would change the class of a digit or an arrow."""
    return v2.Compose([v2.RandomResizedCrop(size, scale=(0.7, 1.0)), v2.ColorJitter(brightness=0.2, contrast=0.2)])
